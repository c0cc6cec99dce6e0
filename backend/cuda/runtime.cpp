#include "backend/cuda/runtime.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "model/base/text.hpp"

namespace seqplan::cuda {
namespace {

bool is_ready(cudaError_t status, std::string_view call) {
  if (status != cudaErrorNotReady) check(status, call);
  return status == cudaSuccess;
}

}  // namespace

void check(cudaError_t status, std::string_view call) {
  if (status != cudaSuccess) throw std::runtime_error(fmt::format("{}: {}", call, cudaGetErrorString(status)));
}

DeviceMemory allocate(Bytes size) {
  void* memory = nullptr;
  if (size > Bytes(0)) check(cudaMalloc(&memory, size.value()), "cudaMalloc of " + to_text(size));
  return DeviceMemory(static_cast<std::byte*>(memory));
}

Event new_event(bool timed) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming), "cudaEventCreate");
  return Event(event);
}

bool has_ended(const Event& event) { return is_ready(cudaEventQuery(event.get()), "cudaEventQuery"); }

Seconds time_between(const Event& start, const Event& end) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "cudaEventElapsedTime");
  return Seconds(milliseconds * 1e-3);
}

CudaStream::CudaStream(bool urgent) {
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "cudaDeviceGetStreamPriorityRange");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? greatest : least), "cudaStreamCreate");
  stream_.reset(stream);
}

void CudaStream::set_bytes(void* memory, int value, Bytes size) const {
  if (size > Bytes(0)) check(cudaMemsetAsync(memory, value, size.value(), get()), "cudaMemsetAsync");
}

bool CudaStream::is_idle() const { return is_ready(cudaStreamQuery(get()), "cudaStreamQuery"); }

void CudaStream::upload(std::span<const std::byte> from, std::byte* to) const {
  if (from.empty()) return;
  check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, get()), "cudaMemcpyAsync");
  synchronise();
}

void CudaStream::download(const std::byte* from, std::span<std::byte> to) const {
  if (to.empty()) return;
  check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, get()), "cudaMemcpyAsync");
  synchronise();
}

std::byte* Tables::add_bytes(std::span<const std::byte> bytes) {
  std::byte* table = tables_.emplace_back(allocate(Bytes(std::ssize(bytes)))).get();
  stream_.upload(bytes, table);
  return table;
}

std::byte* Scratch::at_least(Bytes size, const CudaStream& stream) {
  if (size > size_) {
    stream.synchronise();
    memory_.reset();
    memory_ = allocate(size);
    size_ = size;
  }
  return memory_.get();
}

}  // namespace seqplan::cuda
