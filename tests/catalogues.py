"""Two made-up music catalogues, modelled as libraries model theirs.

IRIs are UUIDs. A work has a few short titles under a numbered predicate, and many works share one. The rest hangs
off blank nodes and event nodes. Keys and genres are IRIs of a vocabulary that both sides use.
"""

import random
import uuid

from tests.worlds import word

FORMS = [("Sonate", "Sonata"), ("Concerto", "Konzert"), ("Symphonie", "Symphony"), ("Quatuor", "Quartet")]
INSTRUMENTS = ["piano", "violon", "alto", "violoncelle", "flûte", "orchestre", "hautbois", "orgue"]
HEAD = "@prefix : <http://model.example/> . @prefix v: <http://vocabulary.example/id/> ."


def works(count, rng):
    composers = [(f"{word(rng)} {word(rng)}", rng.randint(1700, 1950)) for _ in range(count // 8 + 1)]
    for _ in range(count):
        composer, form = rng.randrange(len(composers)), rng.randrange(len(FORMS))
        own = f"{word(rng, 2).title()} {word(rng)}"
        yield {
            "titles": FORMS[form] if rng.random() < 0.6 else (own, f"Le {own}"),
            "form": form,
            "composer": composer,
            "by": composers[composer][0],
            "year": composers[composer][1] + rng.randrange(40),
            "number": rng.randint(1, 9),
            "opus": rng.randint(1, 120),
            "key": rng.randrange(24),
            "casting": rng.sample(INSTRUMENTS, 2),
            "premiere": f"{word(rng).title()}, par {word(rng).title()} {word(rng).title()}",
        }


def described(work, side, rng):
    """The work's IRI, and its triples."""

    def new(kind):
        return f"http://{side}.example/{kind}/{uuid.UUID(int=rng.getrandbits(128))}"

    def maybe(text, share=0.75):
        return text if rng.random() < share else ""

    own, event, abstract, performance = new("expression"), new("event"), new("work"), new("performance")
    first, second = work["titles"]
    titles = (
        f'"{first}s"@fr, "{second}"@en' if side == "a" else f'"{first} pour {work["casting"][0]} n° {work["number"]}"'
    )
    note = maybe(f'; :P3_has_note "{" ".join(word(rng, 2) for _ in range(25))}"', 0.4)
    artist = f"http://artists.example/{uuid.UUID(int=random.Random(work['composer']).getrandbits(128))}"
    return own, [
        f"<{own}> a :F22_Expression ; :P102_has_title {titles} {note} ; :U12_has_genre v:g{work['form']} .",
        maybe(f'<{own}> :U10_has_order_number "{work["number"]}" .'),
        maybe(f"<{own}> :U11_has_key v:k{work['key']} ."),
        maybe(f'<{own}> :U17_has_opus_statement [ a :M2_Opus ; :P3_has_note "Op. {work["opus"]}" ] .'),
        f"<{own}> :U13_has_casting <{own}/casting/1> .",
        f'<{own}/casting/1> a :M6_Casting ; :P3_has_note "{", ".join(work["casting"])}" .',
        f"<{abstract}> a :F14_Work ; :R9_is_realised_in <{own}> .",
        f"<{event}> a :F28_Creation ; :R17_created <{own}> ; :R19_realises <{abstract}> ; :P9_consists_of "
        f'[ a :E7_Activity ; :U31_function "compositeur"@fr ; :P14_carried_out_by <{artist}> ] .',
        f"<{artist}> a :E21_Person .",
        maybe(f'<{event}> :P4_has_time-span [ a :E52_Time-Span ; :P82_within "{work["year"]}" ] .'),
        maybe(
            f"<{abstract}> :U5_had_premiere <{performance}> . "
            f'<{performance}> a :F31_Performance ; :P3_has_note "{work["premiere"]}" .',
            0.6,
        ),
    ]


def music_catalogues(folder, count=200, seed=0, overlap=0.8):
    """Writes a.ttl and b.ttl. Gives their paths and the true pairs."""
    rng = random.Random(seed)
    every, lines, truth = list(works(count, rng)), {"a": [HEAD], "b": [HEAD]}, set()
    for work in every:
        sides = "ab" if rng.random() < overlap else rng.choice("ab")
        iris = []
        for side in sides:
            iri, triples = described(work, side, rng)
            iris.append(iri)
            lines[side] += triples
        truth |= {tuple(iris)} if len(iris) == 2 else set()
    for side, own in lines.items():
        (folder / f"{side}.ttl").write_text("\n".join(own), "utf-8")
    return folder / "a.ttl", folder / "b.ttl", truth
