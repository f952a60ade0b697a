import pytest

from em_dagster import InputError
from em_dagster.config.job import Job, load_job

FILES = "left: a.csv\nright: data/b.csv\nout: out\n"


def test_paths_start_from_the_job_file(write, tmp_path):
    assert load_job(write("jobs/job.yaml", FILES)).right == tmp_path / "jobs/data/b.csv"


def test_a_column_may_be_named_without_a_list_or_quotes(write):
    job = load_job(write("job.yaml", FILES + "ignore: notes\nid: 7\n"))
    assert (job.ignore, job.id) == (("notes",), "7")


def test_a_saved_job_reads_back_the_same(write):
    job = load_job(write("job.yaml", FILES + "name: my job\nwalks: {count: all}\ncardinality: many-to-one\n"))
    assert load_job(write("elsewhere/copy.yaml", job.as_yaml())) == job


def test_model_folders_start_from_the_job_file_too(write, tmp_path):
    write("model/config.json", "{}")
    job = load_job(write("job.yaml", FILES + "encoder: model\nllm2vec: {adapters: [model, org/name]}"))
    assert (job.encoder, job.llm2vec.adapters) == (str(tmp_path / "model"), (str(tmp_path / "model"), "org/name"))


def test_llm2vec_with_its_defaults_survives_saving(write):
    write("model/config.json", "{}")
    bare = load_job(write("job.yaml", FILES + "encoder: model\nllm2vec: true"))
    assert load_job(write("copy.yaml", bare.as_yaml())).llm2vec == bare.llm2vec is not None


def test_files_of_the_same_name_in_other_folders_make_another_job(tmp_path):
    job = Job(left="a.csv", right="b.csv", out="out")
    assert job.anchored(tmp_path / "x").name != job.anchored(tmp_path / "y").name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILES + "lables: x.csv", "did you mean 'labels'"),
        (FILES + "walks: {lenght: 2}", "did you mean 'length'"),
        (FILES + "cardinality: two", "one-to-one"),
        (FILES + "version: 2", "upgrade em-dagster"),
        (FILES + "name: ../up", "name"),
        (FILES + "name: config", "reserve the name"),
        (FILES + "scheme: pairwise", "two records as one text"),
        (FILES + "llm2vec: true", "name a decoder"),
        (FILES + "encoder: m\nllm2vec: {adapter: x}", "did you mean 'adapters'"),
        ("left: a.csv\nout: o", "give left and right"),
        (FILES + "ignore: a\nignore: b", "line 5 has 'ignore' a second time"),
        ("left: [", "not valid YAML"),
        ("", "keys and values"),
    ],
)
def test_a_faulty_job_names_its_file_and_fault(write, text, message):
    with pytest.raises(InputError, match=f"job.yaml.*{message}"):
        load_job(write("job.yaml", text))
