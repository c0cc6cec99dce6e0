#include <fmt/format.h>

#include <memory>
#include <utility>

#include "model/base/text.hpp"
#include "model/base/text_limits.hpp"
#include "model/data/lengths.hpp"
#include "model/scenario/key_table.hpp"

namespace seqplan::key_table {
namespace {

std::shared_ptr<const LengthDistribution> lengths_in(const List& items) {
  static const Reader<Count> length = tokens(1);
  static const Reader<int> count = whole(1, 1 << 30);
  if (std::ssize(items) > most_toml_items)
    throw BadValue(fmt::format("a list has at most {} items; save them in a file", with_commas(most_toml_items)));
  std::vector<LengthDistribution::Bin> bins;
  for (const Value& item : items) {
    try {
      const List* pair = item.as<List>();
      if (pair != nullptr && pair->size() != 2) refuse(item, "a length, or [length, count]");
      const Count each = length.read(pair != nullptr ? pair->front() : item);
      bins.push_back({each, each, pair != nullptr ? count.read(pair->back()) : 1});
    } catch (const BadValue& bad) {
      throw BadValue(fmt::format("item {}: {}", bins.size() + 1, bad.what()));
    }
  }
  return std::make_shared<const LengthDistribution>(std::move(bins));
}

// The loader reads a file, since only it knows what the path is relative to.
Key lengths_key() {
  constexpr std::string_view expects = R"(a file's path, or a list of lengths, such as [1000, "4k"])";
  Spellings spellings = lengths().spellings;
  spellings.is_dataset = true;
  return {"data.lengths",
          std::string(expects),
          absent(),
          "The lengths of a dataset's documents. A file has one on each line, a CSV column or a histogram, and an item "
          "of a list may be [length, count]. `seq_len` is then the length of a pack",
          [=](Scenario& scenario, const Value& value) {
            if (const List* items = value.as<List>(); items != nullptr && !items->empty()) {
              scenario.data.lengths = lengths_in(*items);
            } else if (value.as<std::string>() == nullptr || text().read(value).empty()) {
              refuse(value, expects);
            }
          },
          spellings};
}

}  // namespace

void add_data_keys(std::vector<Key>& all) {
  all.push_back(lengths_key());
  all.push_back({"data.column",
                 "its name, or its number from 1",
                 absent("the one that is named like a length"),
                 "The column of the file that holds the lengths",
                 [](Scenario& /*scenario*/, const Value& value) {
                   if (value.as<Count>() == nullptr) text().read(value);
                 },
                 {.bare = Spellings::Bare::whole, .least = 1, .most = 20'000}});
  const KeysOf<Data> add_data{all, &Scenario::data};
  add_data("data.steps", &Data::steps, whole(1, 100'000), is("64"), "The steps that are sampled");
  add_data("data.seed", &Data::seed, whole(0, 1 << 30), is("0"), "Of the sampling");
  const KeysOf<Batching> add_batching{all, &Scenario::batching};
  add_batching(
      "data.balance", &Batching::balance,
      choice<Balance>(
          {{"arrival", Balance::arrival}, {"balanced", Balance::balanced}, {"dynamic-cp", Balance::dynamic_cp}}),
      is("arrival"),
      "How a step's documents are packed and placed: as they come, by their work, or each in a "
      "context-parallel group of its own size");
  add_batching("data.token_budget", &Batching::token_budget, tokens(1), absent("`micro_batch` x `seq_len` / cp"),
               "The most tokens of a rank in a micro-batch");
  const KeysOf<Software> add_software{all, &Scenario::software};
  add_software("software.packing", &Software::packing,
               choice<Packing>({{"in-order", Packing::in_order},
                                {"dynamic-batches", Packing::dynamic_batches},
                                {"concatenated", Packing::concatenated},
                                {"next-fit", Packing::next_fit},
                                {"first-fit", Packing::first_fit},
                                {"best-fit", Packing::best_fit},
                                {"worst-fit", Packing::worst_fit}}),
               is("in-order"), "How documents are packed where `data.balance` is arrival");
  add_software("software.pads_packs", &Software::pads_packs, flag(), is("false"),
               "A pack that is not full is padded to the whole length");
  add_software("software.batch_in_documents", &Software::batch_in_documents, flag(), is("false"),
               "A training step over a dataset takes a fixed number of documents, whatever their tokens");
}

}  // namespace seqplan::key_table
