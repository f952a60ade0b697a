"""The stages of a job, which the Linker calls in turn and the Dagster assets one each."""
