# Small models and small samples, for 2 CPU cores. One epoch, so there is nothing for validation to choose.
version: 1
name: laptop
models:
  MiniLM_cross:
    name: cross-encoder/ms-marco-MiniLM-L6-v2
    kind: cross-encoder
    stands_for: RoBERTa
    max_tokens: 160
    negatives: 2
    sets: [D1, D2, D3, D4, D5, D6]
    sample: {train: 48, valid: 0, test: 50}
    fine_tune: {epochs: 1, batch_size: 8}
  MiniLM:
    name: sentence-transformers/all-MiniLM-L6-v2
    kind: bi-encoder
    stands_for: Mistral-7B
    sets: [D1, D2, D3, D4, D5, D6]
    studies: [table3, table9, figure3]
    sample: {train: 48, valid: 0, test: 50}
    fine_tune: {epochs: 1, batch_size: 8}
  MiniLM_all_pairs:
    name: sentence-transformers/all-MiniLM-L6-v2
    kind: bi-encoder
    stands_for: Mistral-7B
    sets: [D4]
    studies: [walmart]
    sample: {valid: 50}
    fine_tune: {epochs: 2}
  SmolLM2:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    kind: llm2vec
    stands_for: Llama3-8B
    max_tokens: 96
    sets: [D4, fr_en]
    studies: [table3, table9, table4, table5, figure2]
    sample: {train: 48, valid: 0, test: 50}
    fine_tune: {epochs: 1, batch_size: 4, learning_rate: 0.0005, scale: 50}
  MiniLM_multilingual:
    name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
    kind: bi-encoder
    stands_for: Mistral-7B
    max_tokens: 192
    sets: [zh_en, ja_en, fr_en, en_de, en_fr, D7, D8, D9, D10]
    sample: {train: 40, valid: 0, test: 250}
    fine_tune: {epochs: 1, batch_size: 8}
seg_align:
  sets: [zh_en, ja_en, fr_en, en_de, en_fr, moviegraph]
  sdea:
    text: {epochs: 2, batch_size: 64, pairs: 3000}
  matcher_tuning: {epochs: 1}
  judges:
    Llama3-8B: {local: HuggingFaceTB/SmolLM2-1.7B-Instruct}
  judged_sets: [fr_en]
  cases: 30
  yes_no_cases: 8
  gain:
    cases: {D9: 400, fuzzy_joins: 300}
