// A view of device memory, and the pieces of it that one thread moves.
//
// Every kernel in this folder is a function of (row, item) over a Grid. None uses shared memory or atomics, and only
// the fp8 scale uses a shuffle, so a plain loop on the host computes the same.
#pragma once

#include "backend/elements/vectors.hpp"

namespace seqplan::cuda {

constexpr int warp_size = 32;

// Neighbouring items are neighbours in memory. A thread keeps its item, and steps through the rows.
struct Grid {
  Count rows = 0;
  int items = 0;
};

// An item: one of the parts of a vector.
struct Item {
  int sequence = 0;
  int head = 0;
  int part = 0;
};

// Device code cannot call the members of std::array.
template <class T, int Size>
struct Array {
  T values[Size];  // NOLINT(modernize-avoid-c-arrays)

  SEQPLAN_HOST_DEVICE T& operator[](int index) { return values[index]; }
  SEQPLAN_HOST_DEVICE const T& operator[](int index) const { return values[index]; }
};

// Eight values: one 16-byte access in bf16 or fp16, and two in fp32.
constexpr int piece_size = 8;
using Piece = Array<float, piece_size>;

// `Size` words in one access. The address must be a multiple of their size.
template <int Size>
struct alignas(4 * Size) Words : Array<std::uint32_t, Size> {
  SEQPLAN_HOST_DEVICE static Words at(const std::byte* address) {
#ifdef __CUDA_ARCH__
    return *reinterpret_cast<const Words*>(address);
#else
    return load_element<Words>(address, 0);
#endif
  }

  SEQPLAN_HOST_DEVICE void put(std::byte* address) const {
#ifdef __CUDA_ARCH__
    *reinterpret_cast<Words*>(address) = *this;
#else
    store_element(address, 0, *this);
#endif
  }
};

// Strides are in bytes.
struct DeviceView {
  std::byte* data = nullptr;  // the view's first row, in the buffer's first head
  Count rows = 0;
  Count row_stride = 0;
  Count sequence_stride = 0;
  Count group_stride = 0;
  int batch = 1;
  int heads = 0;
  int first_head = 0;
  int heads_per_group = 1;
  int width = 0;
  int vector_size = 0;
  Dtype dtype = Dtype::fp32;

  [[nodiscard]] SEQPLAN_HOST_DEVICE std::byte* at(Count row, int sequence, int head) const {
    head += first_head;
    const int group = head < heads_per_group ? 0 : head / heads_per_group;
    return data + row * row_stride + sequence * sequence_stride + group * group_stride +
           Count{head - group * heads_per_group} * vector_size;
  }
  [[nodiscard]] SEQPLAN_HOST_DEVICE std::byte* at(Count row, Item item) const {
    return at(row, item.sequence, item.head);
  }

  [[nodiscard]] SEQPLAN_HOST_DEVICE int parts(int part_size = piece_size) const {
    return (width + part_size - 1) / part_size;
  }
  [[nodiscard]] SEQPLAN_HOST_DEVICE Grid grid(int parts_each) const { return {rows, batch * heads * parts_each}; }
  [[nodiscard]] SEQPLAN_HOST_DEVICE Item item(int index, int parts_each) const {
    return {index / parts_each / heads, index / parts_each % heads, index % parts_each};
  }

  // Of a log-sum-exp, or the scale that follows an fp8 vector.
  [[nodiscard]] SEQPLAN_HOST_DEVICE float number(const std::byte* address) const {
    if (vector_size % 4 != 0) return load_element<float>(address, 0);
    return float_bits::to_float(Words<1>::at(address)[0]);
  }
  SEQPLAN_HOST_DEVICE void set_number(std::byte* address, float value) const {
    if (vector_size % 4 != 0) {
      store_element(address, 0, value);
    } else {
      Words<1>{{{float_bits::of(value)}}}.put(address);
    }
  }

  // Values past the width load as 0. `scale` is for fp8, and the caller stores it.
  [[nodiscard]] SEQPLAN_HOST_DEVICE Piece load(const std::byte* vector, int part) const;
  SEQPLAN_HOST_DEVICE void store(std::byte* vector, int part, const Piece& piece, float scale = 1) const;

 private:
  SEQPLAN_HOST_DEVICE static std::uint16_t half_of(const Words<4>& words, int index) {
    return static_cast<std::uint16_t>(words[index / 2] >> index % 2 * 16);
  }

  // In one access. CUDA 13.0 compiles the store of a half's low byte, which memcpy asks for, as a cast of its value.
  SEQPLAN_HOST_DEVICE static void store_half(std::byte* address, std::uint16_t code) {
#ifdef __CUDA_ARCH__
    *reinterpret_cast<std::uint16_t*>(address) = code;
#else
    store_element(address, 0, code);
#endif
  }

  [[nodiscard]] SEQPLAN_HOST_DEVICE float load_one(const std::byte* vector, int index) const {
    if (dtype == Dtype::fp32) return number(vector + sizeof(float) * index);
    if (dtype == Dtype::fp8) return from_e4m3(load_element<std::uint8_t>(vector, index)) * number(vector + width);
    const auto code = load_element<std::uint16_t>(vector, index);
    return dtype == Dtype::bf16 ? from_bf16(code) : from_fp16(code);
  }
  SEQPLAN_HOST_DEVICE void store_one(std::byte* vector, int index, float value, float scale) const {
    if (dtype == Dtype::fp32) {
      set_number(vector + sizeof(float) * index, value);
    } else if (dtype == Dtype::fp8) {
      store_element(vector, index, quantise(value, scale));
    } else {
      store_half(vector + sizeof(std::uint16_t) * index, dtype == Dtype::bf16 ? to_bf16(value) : to_fp16(value));
    }
  }
};

// Whole pieces are aligned, since slots are. The scales leave fp8 vectors aligned to 4 bytes only.
SEQPLAN_HOST_DEVICE inline Piece DeviceView::load(const std::byte* vector, int part) const {
  Piece piece{};
  const Count first = Count{part} * piece_size;
  if (width % piece_size != 0) {
    for (int i = 0; i < piece_size; ++i) piece[i] = first + i < width ? load_one(vector, part * piece_size + i) : 0;
  } else if (dtype == Dtype::fp32) {
    const Array<Words<4>, 2> halves{{Words<4>::at(vector + 4 * first), Words<4>::at(vector + 4 * first + 16)}};
    for (int i = 0; i < piece_size; ++i) piece[i] = float_bits::to_float(halves[i / 4][i % 4]);
  } else if (dtype == Dtype::fp8) {
    const Array<Words<1>, 2> halves{{Words<1>::at(vector + first), Words<1>::at(vector + first + 4)}};
    const float scale = number(vector + width);
    for (int i = 0; i < piece_size; ++i)
      piece[i] = from_e4m3(static_cast<std::uint8_t>(halves[i / 4][0] >> i % 4 * 8)) * scale;
  } else if (const Words<4> words = Words<4>::at(vector + 2 * first); dtype == Dtype::bf16) {
    for (int i = 0; i < piece_size; ++i) piece[i] = from_bf16(half_of(words, i));
  } else {
    for (int i = 0; i < piece_size; ++i) piece[i] = from_fp16(half_of(words, i));
  }
  return piece;
}

SEQPLAN_HOST_DEVICE inline void DeviceView::store(std::byte* vector, int part, const Piece& piece, float scale) const {
  const Count first = Count{part} * piece_size;
  if (width % piece_size != 0) {
    for (int i = 0; i < piece_size; ++i) {
      if (first + i < width) store_one(vector, part * piece_size + i, piece[i], scale);
    }
  } else if (dtype == Dtype::fp32) {
    Array<Words<4>, 2> halves{};
    for (int i = 0; i < piece_size; ++i) halves[i / 4][i % 4] = float_bits::of(piece[i]);
    halves[0].put(vector + 4 * first);
    halves[1].put(vector + 4 * first + 16);
  } else if (dtype == Dtype::fp8) {
    Array<Words<1>, 2> halves{};
    for (int i = 0; i < piece_size; ++i) halves[i / 4][0] |= std::uint32_t{quantise(piece[i], scale)} << i % 4 * 8;
    halves[0].put(vector + first);
    halves[1].put(vector + first + 4);
  } else {
    Words<4> words{};
    if (dtype == Dtype::bf16) {
      for (int i = 0; i < piece_size; ++i) words[i / 2] |= std::uint32_t{to_bf16(piece[i])} << i % 2 * 16;
    } else {
      for (int i = 0; i < piece_size; ++i) words[i / 2] |= std::uint32_t{to_fp16(piece[i])} << i % 2 * 16;
    }
    words.put(vector + 2 * first);
  }
}

}  // namespace seqplan::cuda
