"""The judge through llama.cpp's server, with a real model that the test converts from its published weights."""

import json
from pathlib import Path

import httpx2
import pytest

from em_dagster import match
from em_dagster.config.judges import Judging
from em_dagster.core.errors import InputError
from em_dagster.judging.endpoint import Endpoint
from em_dagster.judging.prompts import question
from em_dagster.judging.replies import chosen
from tests.servers import free_port, serving, wait_for
from tests.worlds import DECODER, EXAMPLES, look_alikes, pairs

pytestmark = pytest.mark.llm
KEY = "made-up-key"


def write_gguf(path):
    import gguf
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file

    folder = Path(snapshot_download(DECODER, allow_patterns=["*.json", "model.safetensors"]))
    config, tokenizer, chat = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in load_file(folder / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs the rotary dimensions differently
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(
            names.get_name(name, [".weight"]), (tensor.half() if tensor.dim() > 1 else tensor.float()).numpy()
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("llama"), free_port()
    write_gguf(folder / "model.gguf")
    line = [EXAMPLES.parent / "build/llama/bin/llama-server", "--model", "model.gguf", "--api-key", KEY, "--offline"]
    with serving([*line, "--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096"], [port], folder):
        wait_for(lambda: httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success)
        yield {"endpoint": f"http://127.0.0.1:{port}/v1", "model": DECODER, "key_variable": "LLAMA_KEY"}


@pytest.mark.parametrize("prompt", ["default", "paper", "yes-no"])
def test_the_server_keeps_to_the_allowed_answers(judge, prompt, monkeypatch):
    monkeypatch.setenv("LLAMA_KEY", KEY)
    asked = question(prompt, "Paris", ["Paris", "Lyon"])
    reply = Endpoint(Judging(**judge)).ask(asked)
    assert json.loads(reply.text)["answer"] == asked.answers[chosen(reply.text, asked)]
    assert len(reply.log_probabilities) == len(asked.answers)
    assert 20 < reply.tokens <= asked.tokens + Judging(**judge).reply_tokens


def test_in_a_job_the_small_model_is_tried_and_does_no_harm(judge, monkeypatch):
    left, right, _ = look_alikes()
    settings = {"encoder": "none", "cardinality": "one-to-one"}
    judge = judge | {"options": 3, "max_calls": 30}
    monkeypatch.setenv("LLAMA_KEY", "wrong")
    with pytest.raises(InputError, match="refused the key"):
        match(left, right, judge=judge, **settings)
    monkeypatch.setenv("LLAMA_KEY", KEY)
    result = match(left, right, judge=judge, **settings)
    assert result.metrics["judge"]["usage"].keys() == {"calls", "tokens", "cached"}
    assert result.metrics["judge"]["floor"]["cases"] == 12
    assert pairs(result.matches) == pairs(match(left, right, **settings).matches)
