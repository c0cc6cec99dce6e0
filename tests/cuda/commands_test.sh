#!/usr/bin/env bash
# commands_test.sh BUILD: seqplan and seqplan-gpu as real processes, on the doubles of CUDA, cuDNN and NCCL.
set -euo pipefail
build=$1
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
double=$build/tests/cuda/seqplan-gpu-double
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export TMPDIR=$work DOUBLE_FOLDER=$work/messages SEQPLAN_GPU=$work/gpu
unset MASTER_ADDR

# The double, after noting its process's id.
cat >gpu <<END
#!/bin/sh
[ "\$1" = --describe ] || echo \$\$ >"$work/id-\${SEQPLAN_RANK:-\${OMPI_COMM_WORLD_RANK:-0}}"
exec "$double" "\$@"
END
chmod +x gpu

scenario=("$root/scenarios/gpu-check.toml" --set workload.seq_len=64 --set model.head_dim=8 --set model.heads=8)
run=("$build/seqplan" run "${scenario[@]}" --device cuda --set ulysses.degree=2 --set ring.degree=2)
endless=("${run[@]}" --repeats 1000000)

fail() { echo "FAILED: $name: $*" && cat log && exit 1; }
has() { grep -qE -- "$1" "${2:-log}" || fail "${2:-the log} lacks: $1"; }
begin() { name=$1 && rm -rf id-* messages && mkdir messages && : >log; }

ends_with() {
  local status=0
  "${@:2}" >>log 2>&1 || status=$?
  ((status == $1)) || fail "the status is $status, not $1"
}

eventually() {
  for _ in {1..1200}; do
    if "$@"; then return; else sleep 0.05; fi
  done
  fail "it never came to: $*"
}

# Once a message has been sent, all ranks have met.
is_exchanging() { [[ -n $(find messages -name '[0-9]*-*' -print -quit 2>/dev/null) ]]; }
is_gone() { [[ ! -e /proc/$1 ]] || grep -qs '^State:.Z' "/proc/$1/status"; }
all_gone() { for rank in 0 1 2 3; do is_gone "$(<id-$rank)" || return; done; }

start() {
  "$@" >>log 2>&1 </dev/null &
  started=$!
  eventually is_exchanging
}

begin "seqplan-gpu links neither the simulator nor the driver's stub"
readelf --dynamic "$build/seqplan-gpu" >log
has libcudnn
! grep -iE 'simgrid|cbc|libcuda\.|stubs|driver' log || fail "it does"

begin "the real program says that there is no GPU"
CUDA_VISIBLE_DEVICES="" SEQPLAN_GPU=$build/seqplan-gpu ends_with 1 "${run[@]}"
has "no NVIDIA driver|no GPU is visible"

begin "run starts a process for each rank, and dumps the CPU's inputs"
ends_with 0 "${run[@]}" --repeats 3 --dump on-gpu --trace trace.json
has "OK: the results match" && has "the median of 3 runs" && has "backward dK/dV hop"
has '"rank 3"' trace.json
all_gone || fail "a process is left"
ends_with 0 "${run[@]/#cuda/cpu}" --dump on-cpu
cmp on-gpu/do.npy on-cpu/do.npy && [[ -s on-gpu/dv.npy ]] || fail "the dumps differ"

begin "a scenario that describes the GPU gets a prediction"
ends_with 0 "${run[@]}" --repeats 1 --set gpu.name=Double --set gpu.sms=1
has "count +measured +predicted"

begin "what cannot run is refused"
DOUBLE_GPUS=3 ends_with 2 "${run[@]}"
has "too few GPUs: this layout has 4 ranks, and this node has 3"
DOUBLE_MEMORY=1000 ends_with 1 "${run[@]}"
has "the schedule does not fit"
SEQPLAN_GPU=absent ends_with 1 "${run[@]}"
has "needs absent, which is not there"
ends_with 0 "$build/seqplan" predict "${scenario[@]}" --set ring.degree=2 --schedule ring.jsonl
ends_with 2 "$double" --schedule ring.jsonl
has "the schedule has 2 ranks, but the launcher started 1"
sed -i '1s/"seqplan_schedule":1/"seqplan_schedule":0/' ring.jsonl
ends_with 2 "$double" --schedule ring.jsonl
has "ring.jsonl:1: the schedule has format 0"

begin "seqplan-gpu runs its jobs in the order given, and names a bad flag"
ends_with 0 "$double" --help
has "--matmul DTYPE,M,N,K"
"$double" --matmul bf16,8,8,8 --self-send --matmul=fp16,8,8,8 --repeats 1 >log
[[ $(cut -c1 log | sed 's/[^{]/s/' | uniq | tr -d '\n') == "{s{" ]] || fail "the order differs"
for bad in --matmul=bf17,8,8,8 --matmul=bf16,8,8 --matmul=bf16,8,8,0 --repeats=0 --check=all --deadline=x --unknown; do
  : >log && ends_with 2 "$double" --self-send "$bad"
  has "${bad%=*}"
done

begin "an old cuDNN or NCCL is refused, by either program"
DOUBLE_CUDNN=91400 ends_with 1 "${run[@]}"
has "cuDNN 9.14.0 is loaded, but 9.18.1 or later is needed"
DOUBLE_NCCL=22501 ends_with 1 "$double" --self-send
has "NCCL 2.25.1 is loaded, but 2.26.0 or later is needed"
DOUBLE_CUDNN=91800 ends_with 1 "$double" --describe
DOUBLE_CUDNN=91801 DOUBLE_NCCL=22600 ends_with 0 "$double" --describe

begin "ranks share a GPU by NCCL's own switch from 2.30 on, and before that as separate hosts"
ends_with 0 "$build/seqplan" predict "${scenario[@]}" --set ring.degree=2 --schedule shared.jsonl
share() {
  local rank=(env DOUBLE_GPUS=1 DOUBLE_NCCL="$1" DOUBLE_NEEDS_VARIABLE="$2" SEQPLAN_RANKS=2 SEQPLAN_RENDEZVOUS="$(mktemp -d)")
  local program=("$double" --share-gpu --repeats 1 --deadline 30 --schedule shared.jsonl) status=0
  "${rank[@]}" SEQPLAN_RANK=1 "${program[@]}" &
  "${rank[@]}" SEQPLAN_RANK=0 "${program[@]}" || status=1
  wait $! || status=1
  return $status
}
ends_with 0 share 23000 NCCL_MULTI_RANK_GPU_ENABLE
ends_with 0 share 22907 NCCL_HOSTID
ends_with 1 share 23000 NCCL_HOSTID

begin "neither a dump nor gpu-check replaces a file of another kind"
mkdir mine && echo notes >mine/q.npy
ends_with 2 "$double" --self-send --dump mine
ends_with 2 "$root/scripts/gpu-check" --programs "$build" -o mine/q.npy
has "is not a float32 .npy file" && has "is not a report of gpu-check" && has "^notes$" mine/q.npy

begin "a rank that stalls is named, and all end"
start "${endless[@]}" --deadline 5
kill -STOP "$(<id-1)"
ends_with 1 wait $started
has "rank 1 has been silent for 5.* last seen at rank 1, "
all_gone || fail "a process is left"

begin "building one plan after another is not a stall"
DOUBLE_SLOW_PLANS=1 ends_with 0 "$build/seqplan" run "${scenario[@]}" --device cuda --repeats 1 --deadline 3 \
  --set model.heads=1 --set model.kv_heads=1 --set workload.pass=forward --set workload.seq_len=769 \
  --set mask.window=50 --set "mask.documents=[20,100,136,513]"
has "OK: the results match"

begin "the ranks do not outlive seqplan"
start "${endless[@]}"
kill -TERM $started
eventually all_gone

begin "measure on one GPU says so, and keeps its rows when it is stopped"
measure=("$build/seqplan" measure "${scenario[@]}" --device cuda --repeats 1)
DOUBLE_GPUS=1 ends_with 0 "${measure[@]}" --seconds 1 -o one
has "With one GPU, this measured compute only"
has "^cudnn,forward,512,512,1,8,8,8,8,bf16,true,[0-9]" one/attention.csv
[[ ! -e one/links.csv ]] || fail "it measured links"
DOUBLE_GPUS=2 "${measure[@]}" -o two >>log 2>&1 &
eventually test -s two/copies.csv
kill -TERM $!
has "^sendrecv,2,1,8192,[0-9]" two/links.csv && has "^bf16,16,16,64,false,[0-9]" two/matmuls.csv

if command -v mpirun >/dev/null; then
  # Told not to end the job itself, so that it is our ranks that do.
  mpirun=(mpirun -n 4 --oversubscribe --allow-run-as-root --mca oob_tcp_if_include lo --mca orte_abort_on_non_zero_status 0)

  begin "under mpirun the ranks find each other, and one reports"
  ends_with 0 "${mpirun[@]}" "${run[@]}" --repeats 1
  [[ $(grep -c "OK: the results match" log) == 1 ]] || fail "there is not exactly one report"

  begin "under mpirun, ranks that would share a GPU are refused"
  DOUBLE_GPUS=3 "${mpirun[@]}" "${run[@]}" >log 2>&1 || true
  has "too few GPUs: rank 3 sees 3 GPUs, and would share one with rank 0"

  begin "under mpirun, killing a rank ends the rest"
  start "${mpirun[@]}" "${endless[@]}"
  kill -KILL "$(<id-2)"
  eventually all_gone
  wait $started || true
  has "rank 2 ended unexpectedly. It was last seen at rank 2, " && has "seqplan-gpu of rank 2 was killed by signal 9"
else
  echo "SKIPPED: the tests under mpirun, which is not installed"
fi

begin "gpu-check runs every stage, also after one that fails"
printf '#!/bin/sh\necho "========= Error: Device not supported"\nexit 1\n' >compute-sanitizer
chmod +x compute-sanitizer
# No double reaches the targets of speed.
DOUBLE_GPUS=2 SEQPLAN_GPU=$double PATH=$work:/usr/bin:/bin ends_with 1 "$root/scripts/gpu-check" --programs "$build" \
  --sweep 1 "${scenario[@]:1}"
cat gpu-check.txt >>log
[[ $(sed -n '/^== summary/,$p' gpu-check.txt | grep -cE ' (passed|skipped) ') == 21 ]] || fail "not 21 stages passed"
has "Device not supported" && has "^sanitizer +skipped" && has "^torch_kernels +skipped"
has "^cudnn_window_ring +passed" && has "^speed +FAILED" && has "^timing_sweep +passed" && has "the work of 8 ranks and one call: .*target 85"
