#include <algorithm>

#include "backend/cuda/kernels/launch.hpp"

namespace seqplan::cuda {
namespace {

constexpr int threads_per_block = 256;

// Several waves of the largest GPU. With no more than that, a thread splits its item into head and part once for many
// rows.
constexpr Count enough_blocks = 16384;

// Each of these overwrites fields with constants, and returns whether they had those values already.
SEQPLAN_HOST_DEVICE bool pin(DeviceView& view, Dtype dtype) {
  const bool had = view.dtype == dtype && view.width % piece_size == 0;
  view.dtype = dtype;
  view.width &= -piece_size;
  view.vector_size &= -4;
  return had;
}

SEQPLAN_HOST_DEVICE bool pin(CopyKernel& copy, Dtype from, Dtype to) {
  const bool had = copy.sources == 1 && !copy.sums;
  copy.sources = 1;
  copy.sums = false;
  return had & pin(copy.first.view, from) & pin(copy.to, to);
}

// What a bf16 schedule asks of a kernel. That case is compiled again on its own, where the branches on dtypes fold
// away, and with them the registers that would limit the loads in flight.
SEQPLAN_HOST_DEVICE bool make_usual(CopyKernel& k) { return pin(k, Dtype::fp32, Dtype::bf16); }
SEQPLAN_HOST_DEVICE bool make_usual(QuantiseKernel& k) {
  constexpr int width = 128;  // known, so that a thread's loads need no branches between them
  const bool had = k.copy.to.width == width;
  k.copy.to.width = width;
  k.threads = QuantiseKernel::threads_for(width / piece_size);
  return had & pin(k.copy, Dtype::bf16, Dtype::fp8);
}
SEQPLAN_HOST_DEVICE bool make_usual(MergeKernel& k) {
  k.partial_lse.vector_size = k.lse.vector_size = sizeof(float);  // as always
  return pin(k.partial_o, Dtype::bf16) & pin(k.o, Dtype::fp32);
}
SEQPLAN_HOST_DEVICE bool make_usual(AccumulateKernel& k) { return pin(k.from, Dtype::bf16) & pin(k.into, Dtype::fp32); }

template <class Body, bool IsUsual>
__global__ void __launch_bounds__(threads_per_block) for_each_point(Body body, const Grid grid) {
  if constexpr (IsUsual) make_usual(body);
  const auto item = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (item >= grid.items) return;
  const Count step = Count{gridDim.y} * blockDim.y;
  for (Count row = Count{blockIdx.y} * blockDim.y + threadIdx.y; row < grid.rows; row += step) body(row, item);
}

template <class Body>
cudaError_t launch_over_grid(const Body& body, cudaStream_t stream) {
  const Grid grid = body.grid();
  if (grid.rows == 0 || grid.items == 0) return cudaSuccess;
  // A block is as wide as leaves few threads idle, and takes more rows instead.
  int across = threads_per_block;
  while (across > warp_size && grid.items % across != 0) across /= 2;
  while (across / 2 >= grid.items) across /= 2;
  const int down = threads_per_block / across;
  const Count blocks_across = ceil_div(grid.items, across);
  const Count blocks_down = std::min(ceil_div(grid.rows, down), ceil_div(enough_blocks, blocks_across));
  const dim3 blocks(static_cast<unsigned>(blocks_across), static_cast<unsigned>(blocks_down));
  // Unlike <<<...>>>, this returns the status of this launch alone.
  const cudaLaunchConfig_t where{.gridDim = blocks, .blockDim = dim3(across, down), .stream = stream};
  if constexpr (requires(Body any) { make_usual(any); }) {
    if (Body trial = body; make_usual(trial)) return cudaLaunchKernelEx(&where, for_each_point<Body, true>, body, grid);
  }
  return cudaLaunchKernelEx(&where, for_each_point<Body, false>, body, grid);
}

}  // namespace

cudaError_t launch_kernel(const Kernel& kernel, cudaStream_t stream) {
  return std::visit([&](const auto& body) { return launch_over_grid(body, stream); }, kernel);
}

}  // namespace seqplan::cuda
