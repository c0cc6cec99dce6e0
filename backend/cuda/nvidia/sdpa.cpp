#include "backend/cuda/sdpa.hpp"

#include <cudnn_frontend.h>
#include <fmt/format.h>

#include <cmath>
#include <map>
#include <stdexcept>

namespace seqplan::cuda {
namespace {

namespace fe = cudnn_frontend;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

// The numbers by which a graph's tensors get their addresses.
constexpr std::int64_t first_tensor = 1;
constexpr std::int64_t first_offsets = 11;
constexpr std::int64_t stats_id = 21;
constexpr std::int64_t query_lengths_id = 22;
constexpr std::int64_t key_lengths_id = 23;

void check(cudnnStatus_t status, std::string_view call) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw std::runtime_error(fmt::format("{}: {}", call, cudnnGetErrorString(status)));
}

void check(fe::error_t status, std::string_view verb, const SdpaShape& shape) {
  if (status.is_good()) return;
  throw std::runtime_error(fmt::format(
      "cuDNN cannot {} {} attention of {} x {} tokens with heads of size {} and {}: {}", verb, name_of(shape.pass),
      shape.queries, shape.keys, shape.head_dim, shape.v_head_dim, status.get_message()));
}

// A gradient that is laid out like its tensor shares that one's offsets, which is how cuDNN's own samples call it.
int owner_of_offsets(const SdpaShape& shape, int index) {
  const int primal = operand::primal(index);
  return shape.strides.at(index) == shape.strides.at(primal) ? primal : index;
}

class GraphWriter {
 public:
  GraphWriter(fe::graph::Graph& graph, const SdpaShape& shape) : graph_(graph), shape_(shape) {}

  void write() {
    // An fp32 output would silently select a slower kernel, so all tensors but the stats are 16-bit.
    graph_.set_io_data_type(shape_.dtype == Dtype::bf16 ? fe::DataType_t::BFLOAT16 : fe::DataType_t::HALF)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    const Tensor q = input(operand::q);
    const Tensor k = input(operand::k);
    const Tensor v = input(operand::v);
    if (shape_.pass == Pass::forward) {
      const auto [o, stats] = graph_.sdpa(q, k, v, options<fe::graph::SDPA_attributes>().set_generate_stats(true));
      describe(o, operand::o)->set_output(true);
      describe_stats(stats)->set_output(true);
      return;
    }
    const Tensor o = input(operand::o);
    const Tensor d_o = input(operand::d_o);
    const Tensor stats = describe_stats(graph_.tensor({}));
    const auto [dq, dk, dv] =
        graph_.sdpa_backward(q, k, v, o, d_o, stats, options<fe::graph::SDPA_backward_attributes>());
    describe(dq, operand::dq)->set_output(true);
    describe(dk, operand::dk)->set_output(true);
    describe(dv, operand::dv)->set_output(true);
  }

 private:
  Tensor input(int index) { return describe(graph_.tensor({}), index); }

  Tensor describe(Tensor tensor, int index) {
    const Strides strides = shape_.strides.at(index);
    tensor->set_uid(first_tensor + index)
        .set_dim({shape_.batch, shape_.heads_of(index), shape_.rows_of(index), shape_.width_of(index)})
        .set_stride({strides.sequence, strides.head, strides.row, 1});
    if (shape_.lengths == Lengths::ragged) {
      const int owner = owner_of_offsets(shape_, index);
      if (owner == index) offsets_.at(index) = list(first_offsets + index, shape_.batch + 1, fe::DataType_t::INT64);
      tensor->set_ragged_offset(offsets_.at(owner));
    }
    return tensor;
  }

  // Always packed: some backward kernels ignore the strides of the stats, and some refuse ragged ones.
  [[nodiscard]] Tensor describe_stats(Tensor stats) const {
    stats->set_uid(stats_id)
        .set_data_type(fe::DataType_t::FLOAT)
        .set_dim({shape_.batch, shape_.heads, shape_.queries, 1})
        .set_stride({shape_.heads * shape_.queries, shape_.queries, 1, 1});
    return stats;
  }

  Tensor list(std::int64_t id, Count size, fe::DataType_t type) {
    return graph_.tensor(fe::graph::Tensor_attributes()
                             .set_uid(id)
                             .set_data_type(type)
                             .set_dim({size, 1, 1, 1})
                             .set_stride({1, 1, 1, 1}));
  }

  template <class Options>
  Options options() {
    Options options;
    options.set_attn_scale(1 / std::sqrt(static_cast<float>(shape_.head_dim)))
        .set_diagonal_alignment(fe::DiagonalAlignment_t::TOP_LEFT);
    if (shape_.band.left) options.set_diagonal_band_left_bound(static_cast<int>(*shape_.band.left));
    if (shape_.band.right) options.set_diagonal_band_right_bound(static_cast<int>(*shape_.band.right));
    if (shape_.lengths != Lengths::fixed) {
      options.set_padding_mask(true)
          .set_seq_len_q(list(query_lengths_id, shape_.batch, fe::DataType_t::INT32))
          .set_seq_len_kv(list(key_lengths_id, shape_.batch, fe::DataType_t::INT32));
    }
    return options;
  }

  fe::graph::Graph& graph_;
  const SdpaShape& shape_;
  ByOperand<Tensor> offsets_;
};

}  // namespace

struct Sdpa::State {
  struct Plan {
    std::unique_ptr<fe::graph::Graph> graph;
    Bytes workspace;
  };

  std::unique_ptr<cudnnContext, decltype(&cudnnDestroy)> handle{nullptr, cudnnDestroy};
  std::shared_ptr<fe::DeviceProperties> absent_device;
  int absent_sm_version = 0;
  std::map<SdpaShape, Plan> plans;
};

Sdpa::Sdpa(cudaStream_t stream) : state_(std::make_unique<State>()) {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "cudnnCreate");
  state_->handle.reset(handle);
  check(cudnnSetStream(handle, stream), "cudnnSetStream");
}

Sdpa::Sdpa(int sm_version, std::string_view device_properties) : state_(std::make_unique<State>()) {
  state_->absent_sm_version = sm_version;
  state_->absent_device = std::make_shared<fe::DeviceProperties>();
  fe::error_t status = state_->absent_device->deserialize({device_properties.begin(), device_properties.end()});
  if (status.is_bad()) throw std::runtime_error("cuDNN cannot read the device's properties: " + status.get_message());
}

Sdpa::~Sdpa() = default;

Bytes Sdpa::prepare(const SdpaShape& shape) {
  if (const auto known = state_->plans.find(shape); known != state_->plans.end()) return known->second.workspace;
  auto graph = std::make_unique<fe::graph::Graph>();
  if (state_->absent_device)
    graph->set_sm_version(state_->absent_sm_version).set_device_properties(state_->absent_device);
  GraphWriter(*graph, shape).write();
  // Mode A only: the fallback list would silently select a slower kernel.
  const std::vector modes{fe::HeurMode_t::A};
  check(state_->handle ? graph->build(state_->handle.get(), modes) : graph->build(modes), "plan", shape);
  std::int64_t workspace = 0;
  check(graph->get_workspace_size(workspace), "size", shape);
  state_->plans.emplace(shape, State::Plan{std::move(graph), Bytes(workspace)});
  return Bytes(workspace);
}

void Sdpa::run(const SdpaShape& shape, const SdpaArguments& arguments) {
  std::unordered_map<std::int64_t, void*> addresses{{stats_id, arguments.stats}};
  for (int index = 0; index < operand::count(shape.pass); ++index) {
    addresses[first_tensor + index] = arguments.tensors.at(index);
    if (shape.lengths == Lengths::ragged && owner_of_offsets(shape, index) == index) {
      addresses[first_offsets + index] = arguments.offsets.at(index);
    }
  }
  if (shape.lengths != Lengths::fixed) {
    addresses[query_lengths_id] = arguments.query_lengths;
    addresses[key_lengths_id] = arguments.key_lengths;
  }
  check(state_->plans.at(shape).graph->execute(state_->handle.get(), addresses, arguments.workspace), "run", shape);
}

Count Sdpa::plans() const { return std::ssize(state_->plans); }
Count Sdpa::library_version() { return static_cast<Count>(cudnnGetVersion()); }

}  // namespace seqplan::cuda
