// A rank as a thread with memory of its own. Each operation has ended when its call returns, so streams and waits need
// no work: program order satisfies them all.
#pragma once

#include <optional>

#include "backend/cpu/fabric.hpp"
#include "backend/cpu/memory.hpp"
#include "backend/device.hpp"

namespace seqplan {

class CpuDevice final : public Device {
 public:
  CpuDevice(ThreadFabric& fabric, int rank) : fabric_(fabric), rank_(rank) {}

  // The slots, and about the most that any one step holds beside them.
  static Bytes memory_for(const Program& program);

  void allocate(const Program& program) override { memory_.emplace(program); }
  void store(const View& view, std::span<const float> values) override;
  [[nodiscard]] std::vector<float> load(const View& view) const override;

  Count attend(const Attend& kernel, const std::vector<Tile>& tiles) override;
  Count attend_backward(const AttendBackward& kernel, const std::vector<Tile>& tiles) override;
  void merge(const Merge& kernel) override;
  void accumulate(const Accumulate& kernel) override;
  void copy(const CopyMap& kernel) override;
  Tally exchange(const Exchange& exchange, Stream channel) override;

  // Between operations is where a rank that only computes learns that another has failed.
  void record(int /*operation*/, Stream /*stream*/) override { fabric_.throw_if_ended(); }
  void wait(int /*operation*/, Stream /*stream*/) override {}
  void finish() override {}
  void barrier() override { fabric_.barrier(rank_); }

 private:
  ThreadFabric& fabric_;
  int rank_;
  std::optional<Memory> memory_;
};

}  // namespace seqplan
