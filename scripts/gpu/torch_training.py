"""The stage of scripts/gpu-check in which four ranks train a small Llama: two replicas of two ranks, under FSDP."""

import argparse
import copy
import sys
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
import transformers
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch_stages import all_pass, choose_device

from seqplan.torch import parallelize
from seqplan.torch.measure._check import Comparison, largest_error
from seqplan.torch.measure._ranks import Ranks

# A whole model in bf16 rounds many times.
TOLERANCE = 3e-2
DOCUMENTS = [[300, 41, 171], [512]]  # of each replica
LAYOUTS = [{"ring.degree": 2}, {"ulysses.degree": 2}]


def loss_of(model: Any, replica: int, device: torch.device) -> torch.Tensor:
    positions = torch.cat([torch.arange(length) for length in DOCUMENTS[replica]])[None].to(device)
    ids = torch.randint(256, positions.shape, generator=torch.Generator().manual_seed(replica)).to(device)
    return model(input_ids=ids, position_ids=positions, labels=ids.where(positions > 0, -100), use_cache=False).loss


def gradients(ranks: Ranks) -> Iterator[Comparison]:
    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 4}
    alone = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=256, num_key_value_heads=2, **sizes))
    models = [copy.deepcopy(alone) for _ in LAYOUTS]
    torch.stack([loss_of(alone, replica, torch.device("cpu")) for replica in range(2)]).mean().backward()
    expected = [each.grad.double() for each in alone.parameters()]

    group = init_device_mesh(ranks.device.type, (2, 2)).get_group(1)
    everyone = init_device_mesh(ranks.device.type, (4,))
    scenario = {"cluster.preset": "dgx-h100", "workload": {"kind": "attention", "seq_len": 512, "dtype": "bf16"}}
    for model, layout in zip(models, LAYOUTS, strict=True):
        parallelize(model, scenario, layout, group, device=ranks.device)
        model.activation_checkpointing_enable()
        for module in (*model.model.layers, model):
            fully_shard(module, mesh=everyone, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
        loss_of(model, ranks.rank // 2, ranks.device).backward()
        error = largest_error([each.grad.full_tensor() for each in model.parameters()], expected)
        if ranks.rank == 0:
            yield Comparison(f"the gradients with {layout}", error, TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    ranks = Ranks(choose_device(parser.parse_args().device), deadline_s=60)
    passed = all(ranks.gather(all_pass(gradients(ranks))))
    dist.destroy_process_group()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
