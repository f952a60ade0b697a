# The models and settings of Yin et al. The 7B and 8B models need a GPU, and access to their gated weights.
version: 1
name: paper
models:
  RoBERTa:
    name: FacebookAI/roberta-base
    kind: cross-encoder
    stands_for: RoBERTa
    max_tokens: 256
    sets: [D1, D2, D3, D4, D5, D6]
    fine_tune: {epochs: 20, patience: 20, batch_size: 32, accumulation: 2, learning_rate: 0.00003, warm_up: 0, word_embeddings: true}
  Mistral: &decoder
    name: mistralai/Mistral-7B-Instruct-v0.2
    kind: llm2vec
    stands_for: Mistral-7B
    adapters: [McGill-NLP/LLM2Vec-Mistral-7B-Instruct-v2-mntp]
    max_tokens: 512
    sets: [D1, D2, D3, D4, D5, D6, D7, D8, D9, D10, zh_en, ja_en, fr_en, en_de, en_fr]
    sample: {valid: 500}
    fine_tune: {epochs: 3, steps: 1000, batch_size: 64, learning_rate: 0.0002, warm_up: 300, scale: 50, gradient_checkpointing: true}
  Llama:
    <<: *decoder
    name: meta-llama/Meta-Llama-3-8B-Instruct
    stands_for: Llama3-8B
    adapters: [McGill-NLP/LLM2Vec-Meta-Llama-3-8B-Instruct-mntp]
# Seg-Align also uses GPT-3.5. To add it, copy this file and name an endpoint under judges.
seg_align:
  sets: [zh_en, ja_en, fr_en, en_de, en_fr]
  backbone: google-bert/bert-base-multilingual-cased
  sdea:
    first_token: true
    text: {epochs: 20, patience: 5, pairs: 3000, learning_rate: 0.00001, word_embeddings: true}
    neighbours: {epochs: 10, batch_size: 64, learning_rate: 0.003, pairs: 3000}
  bi_encoder: sentence-transformers/LaBSE
  judges:
    Llama3-8B: {local: meta-llama/Meta-Llama-3-8B-Instruct}
