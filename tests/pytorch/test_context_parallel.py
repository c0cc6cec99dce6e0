"""ContextParallel as a training loop uses it, and as one misuses it."""

import multiprocessing
import signal
import threading
import time
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from support import JOB, Traffic, dense_mask, error_of, in_group, random_inputs, reference, refusal, run_case
from torch.utils.checkpoint import checkpoint

import seqplan
from seqplan.torch import ContextParallel, _schedules
from seqplan.torch._job import Job

RING = JOB | {"ring.degree": 2}


def test_positions_of_a_padded_zigzag():
    """Ten tokens are padded to four chunks of three. Rank 0 has the first and the last."""

    def run(_):
        cp = ContextParallel(RING, {"workload.seq_len": 10})
        labels = cp.shard(torch.arange(10, 20), dim=0, fill=-100)
        return cp.positions.tolist(), labels.tolist(), cp.unshard(labels, dim=-1).tolist()

    first, second = in_group(2, run)
    assert first == ([0, 1, 2, 9, -1, -1], [10, 11, 12, 19, -100, -100], list(range(10, 20)))
    assert second == ([3, 4, 5, 6, 7, 8], [13, 14, 15, 16, 17, 18], list(range(10, 20)))


def test_one_rank_needs_no_process_group(tmp_path):
    file = tmp_path / "job.toml"
    file.write_text("".join(f"{key} = {value!r}\n" for key, value in JOB.items()))
    cp = ContextParallel(file)
    assert run_case(cp, JOB)[0] < 1e-5
    q, k, v, _ = random_inputs(JOB)
    expected = reference(q, k, v, torch.ones_like(q), dense_mask(JOB), scale=0.1)
    with torch.inference_mode():
        assert error_of([cp.attention(q, k, v, scale=0.1)], expected[:1]) < 1e-5
    q.requires_grad_()
    torch.compile(lambda q: cp.attention(q + 0, k, v, scale=0.1).sum(), backend="eager")(q).backward()
    assert error_of([q.grad], expected[1:2]) < 1e-5


def test_many_layers_in_flight_with_and_without_checkpointing():
    job = JOB | {"model.kv_heads": 4, "ulysses.degree": 2, "ulysses.chunks": 2, "ring.degree": 2}
    packs = [[48], [5, 30, 13]]
    x = random_inputs(job)[0]

    def loss_of(attend, x, wrap):
        for _ in range(3):
            x = wrap(lambda x: x + attend(x, x.sin(), x.cos()), x)
        return x

    def run(_):
        base, gradients = ContextParallel(job), []
        for reentrant in (None, False, True):
            wrap = (
                (lambda f, x: f(x))
                if reentrant is None
                else lambda f, x, r=reentrant: checkpoint(f, x, use_reentrant=r)
            )
            whole = x.clone().requires_grad_()
            # Both micro-batches go forward before either goes backward.
            outputs = [
                cp.unshard(loss_of(cp.attention, cp.shard(whole), wrap)) for cp in map(base.with_documents, packs)
            ]
            for output in outputs:
                output.square().sum().backward()
            dist.all_reduce(whole.grad)
            gradients.append(whole.grad.tolist())
        return gradients

    whole = x.double().requires_grad_()
    for documents in packs:
        mask = dense_mask(job | {"mask.documents": documents})

        def attend(*qkv, mask=mask):
            return torch.nn.functional.scaled_dot_product_attention(*(x.transpose(1, 2) for x in qkv), mask).transpose(
                1, 2
            )

        loss_of(attend, whole, lambda f, x: f(x)).square().sum().backward()
    for gradient in in_group(4, run)[0]:
        assert error_of([torch.tensor(gradient)], [whole.grad]) < 1e-5


def test_a_ring_saves_only_its_own_shard_and_can_go_backward_twice():
    def run(_):
        cp, saved = ContextParallel(JOB, {"ring.degree": 4}), []
        q, k, v = (cp.shard(x).requires_grad_() for x in random_inputs(JOB)[:3])
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x.clone(), lambda x: x):
            total = cp.attention(q, k, v).sum()
        first, second = (torch.autograd.grad(total, (q, k, v), retain_graph=True) for _ in range(2))
        return sorted(saved), all(map(torch.equal, first, second))

    # Twelve tokens: the LSE of 4 heads, K and V of 2 x 8, and Q and O of 4 x 8.
    assert in_group(4, run) == [([48, 192, 192, 384, 384], True)] * 4


def test_a_row_without_a_key_gives_zero():
    job = RING | {"mask.blocks": ["10", "00"]}

    def run(_):
        cp = ContextParallel(job)
        return cp.unshard(cp.attention(*map(cp.shard, random_inputs(job)[:3])))[:, 24:].any().item(), run_case(cp, job)[
            0
        ]

    for has_values, error in in_group(2, run):
        assert not has_values and error < 1e-5


def test_two_groups_side_by_side():
    def run(rank):
        groups = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])]
        job = JOB | ({"ulysses.degree": 2} if rank % 2 else {"ring.degree": 2, "workload.seq_len": 31})
        error = run_case(ContextParallel(job, group=groups[rank % 2]), job)[0]
        dist.barrier(dist.new_group())
        return error, refusal(lambda: ContextParallel(job, group=groups[1 - rank % 2]))

    for error, outsider in in_group(4, run):
        assert error < 1e-5 and "not a member of the group" in outsider


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"mask.documents": [30, 18], "tiling.steps": 100},
        {"workload.kind": "training", "model.layers": 2, "model.hidden": 32, "model.ffn": 64, "model.vocab": 64},
    ],
)
def test_without_a_layout_it_plans_the_fastest_on_the_whole_group(more):
    job = JOB | more

    def run(_):
        cp = ContextParallel(job)
        return cp.layout, run_case(cp, job)[0]

    (layout, error), (other, _) = in_group(2, run)
    assert layout == other and error < 1e-5
    job["software.preset"] = "seqplan-torch"
    planned = seqplan.predict(job, layout)
    assert planned.gpus == 2
    assert all(planned.time_s <= seqplan.predict(job, {key: 2}).time_s for key in ("ring.degree", "ulysses.degree"))


def test_schedules_are_planned_ahead_and_cached():
    job, write = JOB | {"tiling.degree": 2, "tiling.steps": 100}, _schedules.Schedules._write

    def run(_):
        cp, threads = ContextParallel(job), []

        def noting(*args):
            threads.append("main" if threading.current_thread() is threading.main_thread() else "background")
            return write(*args)

        with mock.patch.object(_schedules.Schedules, "_write", noting):
            cp.plan_ahead(torch.tensor([20, 9, 4]))
            errors = []
            for documents in ([20, 9, 4], [70], [20, 9, 4]):
                pack = job | {"mask.documents": documents, "workload.seq_len": sum(documents)}
                errors.append(run_case(cp.with_documents(documents), pack)[0])
        return threads, max(errors)

    for threads, error in in_group(2, run):
        assert threads == ["background", "main"] and error < 1e-5


# A search that would take hours.
ENDLESS = {"tiling.degree": 32, "cluster.nodes": 4, "workload.seq_len": 2**20, "tiling.steps": 2**30}


def test_ctrl_c_stops_a_search():
    def run(_):
        native = Job.load(JOB, ENDLESS).native
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            native.programs([0], False, lambda: None)
        return run_case(ContextParallel(JOB), JOB)[0]

    assert in_group(1, run)[0] < 1e-5


def test_a_program_ends_without_waiting_for_what_it_plans_ahead():
    def run():
        ranks = mock.Mock(rank=0, size=32)
        _schedules.Schedules(JOB, ranks, prove=False).start(_schedules.Variant.of(ENDLESS))
        time.sleep(0.2)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join(60)
    status = process.exitcode
    process.kill()
    assert status == 0


def test_the_later_of_documents_and_overrides_counts():
    packed = ContextParallel(JOB).with_documents([8, 40]).with_batch(2)
    job = JOB | {"workload.batch": 2, "mask.documents": [8, 40]}
    for change in ({"mask.window": 5}, {"mask.documents": [30, 18]}):
        assert run_case(packed.with_overrides(change), job | change)[0] < 1e-5


def test_a_mistake_on_one_rank_is_refused_on_all_before_any_exchange():
    def run(rank):
        cp = ContextParallel(RING)
        q, k, v = map(cp.shard, random_inputs(RING)[:3])
        other = cp.with_documents([8, 40])

        def on_last(wrong, right):
            return wrong if rank == 1 else right

        mistakes = {
            "q has the shape (1, 23, 4, 8)": lambda: cp.attention(on_last(q[:, 1:], q), k, v),
            "k has the shape (1, 24, 4, 8)": lambda: cp.attention(q, on_last(q, k), v),
            "v is torch.float64": lambda: cp.attention(q, k, on_last(v.double(), v)),
            "v is on meta": lambda: cp.attention(q, k, on_last(v.to("meta"), v)),
            "should be a tensor": lambda: cp.attention(q, k, on_last(None, v)),
            "scale is": lambda: cp.attention(q, k, v, on_last(1, None)),
            "gradients is False on rank 0": lambda: cp.attention(on_last(q.clone().requires_grad_(), q), k, v),
            "document_ends is [] on rank 0, but [8, 48] on rank 1": lambda: on_last(other, cp).attention(q, k, v),
            "the call is attention() on rank 0": lambda: cp.unshard(q) if rank else cp.attention(q, k, v),
            "this rank's 24 tokens": lambda: cp.unshard(on_last(q[:, 1:], q)),
            "document_ends is [2, 48] on rank 0": lambda: cp.with_documents(on_last([1, 47], [2, 46])),
            "whole numbers above 0": lambda: cp.with_documents(on_last([0, 48], [3, 45])),
            "change the layout's groups": lambda: cp.with_overrides({"ring.degree": 1, "ulysses.degree": 2}),
            "ring.layout is not given on rank 0, but striped on rank 1": lambda: ContextParallel(
                RING, on_last({"ring.layout": "striped"}, {})
            ),
            "workload.seq_len is 48 on rank 0": lambda: ContextParallel(JOB, on_last({"workload.seq_len": 64}, {})),
            "missing.toml": lambda: ContextParallel(on_last("missing.toml", RING)),
            "scenario: ring.degre: there is no such key": lambda: ContextParallel(JOB | {"ring.degre": 2}),
            "over 4 ranks, but the process group has 2": lambda: ContextParallel(JOB, {"ring.degree": 4}),
            "not on meta": lambda: ContextParallel(RING, device=on_last("meta", "cpu")),
            "no layout on 2 ranks": lambda: ContextParallel(JOB, {"cluster.gpus_per_node": 1}),
        }
        with Traffic() as traffic:
            refusals = {expected: refusal(call) for expected, call in mistakes.items()}
        return refusals, traffic.sent, run_case(cp, RING)[0]

    for refusals, sent, error_afterwards in in_group(2, run):
        for expected, message in refusals.items():
            assert message.startswith("InputError") and expected in message
        assert sent == 0 and error_afterwards < 1e-5


def test_without_comparing_calls_the_hosts_exchange_nothing():
    def run(_):
        cp = ContextParallel(RING, compare_calls=False)
        inputs = [cp.shard(x) for x in random_inputs(RING)[:3]]
        with Traffic() as traffic:
            cp.attention(*inputs)
        return set(traffic.calls)

    assert in_group(2, run) == [{"send", "recv_"}] * 2


def test_a_forward_only_scenario_says_why_it_has_no_gradients():
    q, k, v, _ = random_inputs(JOB)
    out = ContextParallel(JOB, {"workload.pass": "forward"}).attention(q.requires_grad_(), k, v)
    with pytest.raises(seqplan.InputError, match="no backward pass"):
        out.sum().backward()


def test_a_rank_without_work_keeps_in_step_under_checkpointing():
    def run(_):
        cp = ContextParallel(RING, {"ring.layout": "contiguous", "mask.blocks": ["10", "00"]})
        q, k, v = (cp.shard(x).detach().requires_grad_() for x in random_inputs(JOB)[:3])
        checkpoint(cp.attention, q, k, v, use_reentrant=False).sum().backward()
        return bool(cp.unshard(v.grad).any())

    assert in_group(2, run) == [True, True]


def test_groups_with_different_layouts_create_as_many_process_groups():
    def run(rank):
        own = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][rank // 2]
        ContextParallel(RING, group=own)
        ContextParallel(JOB, {"ring.degree" if rank < 2 else "ulysses.degree": 2}, own)
        return dist.distributed_c10d._world.group_count

    assert len(set(in_group(4, run))) == 1


def test_the_layout_has_typed_values():
    layout = ContextParallel(JOB | {"ring.degree": 1, "ring.per_document": True, "mask.document_length": 8}).layout
    assert layout["ring.per_document"] is True
