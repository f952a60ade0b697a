"""Hints at a column's type from its header, in the main European languages. Its values count for more."""

from __future__ import annotations

import re

from em_dagster.text.normal_forms import BIRTH, folded

# Each must match whole words of the header.
HINTS = {
    "given_name": r"(first|given|fore|christian) ?names?|name first|first$|given|fname|vorname|prenom|voornaam|imie|"
    r"fornamn",
    "middle_name": r"middle( ?(name|initial))?|mname|initials?|zweitname",
    "family_name": r"(last|family|sur|maiden) ?names?|name last|last$|family$|lname|nachname|familienname|apellidos?|"
    r"cognome|achternaam|sobrenome|apelido|nazwisko|efternamn|nom de famille",
    "full_name": r"full ?name|name full|person|patient|student|employee|member|nom complet|nombre completo",
    "name": r"\w*name|nom|nombre|nome|naam|namn|navn|nazwa",
    "name_suffix": r"suffix|generation",
    "sex": r"sex[eo]?|gender|geschlecht|sesso|geslacht|plec|kon|genero",
    "birth": BIRTH,
    "organisation": r"company|org|organi[sz]ation|firma?|firmenname|business|vendor|supplier|employer|merchant|"
    r"institution|affil\w*|unternehmen|lieferant|societe|entreprise|raison sociale|empresa|razon social|azienda|"
    r"ragione sociale|bedrijf\w*",
    "address": r"add?res+e?|addr|street|road|stras+e|anschrift|rue|calle|direccion|domicilio|indirizzo|straat|morada|"
    r"ulica",
    "house_number": r"(house|street|building|door) ?(number|no|nr|num)|hausn\w*|huisn\w*|civico|hnr",
    "flat": r"flat|apt|apartment|suite|wohnung|piso|appartement",
    "postcode": r"post(al)? ?code|zip(code)?|plz|postleitzahl|cp|cap|cep|code postal|codigo postal|postn\w*|"
    r"kod pocztowy",
    "town": r"city|town|suburb|locality|village|ort|wohnort|stadt|ville|commune|ciudad|localidad|municipio|citta|"
    r"comune|plaats|woonplaats|cidade|miasto",
    "latitude": r"lat|latitud\w*|breite\w*",
    "longitude": r"lon|lng|long|longt?itud\w*|lange\w*",
    "phone": r"\w*phone|tel|tele[fp]\w*|mobile?|cell|fax|handy|portable|movil|cellulare|gsm",
    "identifier": r"vat|tax|tin|ein|ssn|soc sec|social security|nino|nhs|passport|licen[cs]e|national id|lei|duns|"
    r"siren|siret|ust|nif|cif|nip|iva|bsn|kvk|cpf|cnpj|dni|iban|ean|gtin|upc|barcode|isbn|doi|pmid|orcid|vin|imei|"
    r"serial|(company|registration) (number|no)",
    "date": r"dat[aeu]m?|fecha|time(stamp)?|day",
    "year": r"\w*year|yr|jahr|annee|ano|anno|jaar|rok",
    "amount": r"amount|price|total|cost|sum|value|betrag|preis|prix|montant|precio|importe|prezzo|importo|prijs|bedrag",
    "model": r"model+o?|modele|model ?(no|number)|mpn|part ?(no|number)",
    "size": r"size|gros+e|groes+e|taille|talla|taglia|maat|capacity",
    "colour": r"colou?re?|farbe|couleur|kleur|cor|kolor",
    "pack": r"pack(aging)?|pack size|gebinde|packung",
    "product": r"brand|manufacturer|product\w*|sku|artikel\w*|marke|marque|marca|hersteller|produ[ik]t\w*",
    "brand": r"brand|manufacturer|maker?|mfr|marke|hersteller|marque|fabricant|marca|fabricante|produttore|merk",
    "title": r"title|titel|titre|titulo|titolo|tytul",
    "authors": r"(co ?)?authors?|autor\w*|auteurs?",
    "pages": r"pages?|seiten|paginas|pagine",
    # What is said about a record, or about another column, and not about the thing.
    "label": r"(type|kind|status|source|role|country|state|flag)$",
    "contact": r"contact\w*|kontakt\w*|contatto|ansprechpartner",
    "someone_else": r"contact|director|manager|owner|agent|rep|by$|ansprechpartner|doctor|teacher|parent|mother|"
    r"father|guardian|tutor|spouse|editor|writer|actor|artist|starring|principal|head ?teacher|chair\w*|ceo|"
    r"instructor|lecturer|trainer|president|founder|coach|captain|\w*leiter|responsable|referente",
    "event": r"events?|concert|performance|fixture|meeting|veranstaltung\w*|evenement|evento",
    "edition": r"edition|version|series|season|episode|chapter|term|semester|auflage|ausgabe|staffel|folge|saison|"
    r"edicion|temporada|edizione|stagione",
    "remark": r"notes?|comments?|remarks?|abstract|summary|bemerkung\w*|notiz\w*|tags|keywords|schlagw\w*",
}
PATTERNS = {hint: re.compile(rf"\b(?:{pattern})\b") for hint, pattern in HINTS.items()}


def header_words(header: str) -> str:
    """Return a header, or the last part of an IRI, as lower-case words, with camelCase and snake_case split."""
    name = re.sub(r"^\w+://.*[/#]", "", header)
    return " ".join(re.findall(r"[a-z]+|\d+|[^\x00-\x7f]", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def hints_of(header: str) -> frozenset[str]:
    """Return the keys of HINTS whose patterns the header matches."""
    words = header_words(header)
    return frozenset(hint for hint, pattern in PATTERNS.items() if pattern.search(words))
