#include "model/data/lengths.hpp"

#include <algorithm>
#include <utility>

namespace seqplan {
namespace {

using Bin = LengthDistribution::Bin;

double documents_of_each_length(const Bin& bin) { return real(bin.count) / real(bin.most - bin.least + 1); }

// The bins that hold a length above `length`.
std::span<const Bin> bins_above(const LengthDistribution& lengths, Count length) {
  return {std::ranges::upper_bound(lengths.bins(), length, {}, &Bin::most), lengths.bins().end()};
}

// The cuts in one document of each length from 1 to `most`.
double cuts_up_to(Count most, Count length) {
  const Count whole = most / length;
  return real(length) * real(whole) * real(whole - 1) / 2 + real(whole) * real(most % length);
}

// The squares of the pieces of one document of each length from 1 to `most`.
double squares_up_to(Count most, Count length) {
  const auto sum_of_squares = [](Count last) { return real(last) * real(last + 1) * real(2 * last + 1) / 6; };
  const Count whole = most / length;
  return cuts_up_to(most, length) * real(length) * real(length) + real(whole) * sum_of_squares(length) +
         sum_of_squares(most % length);
}

}  // namespace

LengthDistribution::LengthDistribution(std::vector<Bin> bins) : bins_(std::move(bins)) {
  if (!std::ranges::is_sorted(bins_, {}, &Bin::least)) std::ranges::sort(bins_, {}, &Bin::least);
  std::size_t last = 0;
  for (std::size_t next = 1; next < bins_.size(); ++next) {
    if (bins_[next].least == bins_[last].least) {
      bins_[last].count += bins_[next].count;
    } else {
      bins_[++last] = bins_[next];
    }
  }
  bins_.resize(last + 1);
  ends_.reserve(bins_.size());
  for (const Bin& bin : bins_) {
    ends_.push_back(bin.count + (ends_.empty() ? 0 : ends_.back()));
    tokens_ += real(bin.count) * real(bin.least + bin.most) / 2;
  }
}

LengthDistribution LengthDistribution::of(std::vector<Count> lengths) {
  std::ranges::sort(lengths);
  std::size_t distinct = 1;
  for (std::size_t next = 1; next < lengths.size(); ++next) distinct += lengths[next] == lengths[next - 1] ? 0 : 1;
  std::vector<Bin> bins;
  bins.reserve(distinct);
  for (const Count length : std::exchange(lengths, {})) {
    if (bins.empty() || bins.back().most < length) bins.push_back({length, length});
    ++bins.back().count;
  }
  return LengthDistribution(std::move(bins));
}

const Bin& LengthDistribution::bin_after(Count shorter) const {
  return bins_[std::ranges::upper_bound(ends_, shorter) - ends_.begin()];
}

Count LengthDistribution::length_at(double place) const {
  const auto end = std::ranges::upper_bound(ends_, static_cast<Count>(place));
  const auto& [least, most, count] = bins_[end - ends_.begin()];
  const double share = (place - real(*end - count)) / real(count);
  return std::min(most, least + static_cast<Count>(share * real(most - least + 1)));
}

Cuts longer_than(const LengthDistribution& lengths, Count length) {
  Cuts longer;
  for (const Bin& bin : bins_above(lengths, length)) {
    const Count least = std::max(bin.least, length + 1);
    const double documents = documents_of_each_length(bin) * real(bin.most - least + 1);
    longer.documents += documents;
    longer.tokens += documents * real(least + bin.most) / 2;
  }
  return {longer.documents / real(lengths.documents()), longer.tokens / lengths.tokens()};
}

double mean_piece(const LengthDistribution& lengths, Count length) {
  double pieces = real(lengths.documents());
  for (const Bin& bin : bins_above(lengths, length)) {
    const Count cuts_of_exact = (bin.most - 1) / length;
    pieces += documents_of_each_length(bin) * (bin.least == bin.most
                                                   ? real(cuts_of_exact)
                                                   : cuts_up_to(bin.most, length) - cuts_up_to(bin.least - 1, length));
  }
  return lengths.tokens() / pieces;
}

double mean_squared_piece(const LengthDistribution& lengths, Count length) {
  double squares = 0;
  for (const Bin& bin : lengths.bins()) {
    const Count cuts = (bin.most - 1) / length;
    const double rest = real(bin.most - cuts * length);
    squares += documents_of_each_length(bin) *
               (bin.least == bin.most ? real(cuts * length) * real(length) + rest * rest
                                      : squares_up_to(bin.most, length) - squares_up_to(bin.least - 1, length));
  }
  return squares / lengths.tokens() * mean_piece(lengths, length);
}

}  // namespace seqplan
