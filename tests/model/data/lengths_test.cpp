// The lengths of a dataset, in each form that people save them in.
#include "model/data/lengths.hpp"

#include <fmt/format.h>

#include "model/data/length_file.hpp"
#include "model/scenario/load.hpp"
#include "tests/support/files.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

// "1-10x3 50x1"
std::string bins_as_text(const LengthDistribution& lengths) {
  std::vector<std::string> words;
  for (const auto& [least, most, count] : lengths.bins())
    words.push_back(least == most ? fmt::format("{}x{}", least, count) : fmt::format("{}-{}x{}", least, most, count));
  return fmt::to_string(fmt::join(words, " "));
}

// The bins of a file with that text, or why it is refused.
std::string lengths_read(const std::string& text, const std::string& column = "") {
  std::string bins;
  const std::string refusal = refusal_by([&] { bins = bins_as_text(parse_lengths(text, "f", column)); });
  return refusal == "accepted" ? bins : refusal;
}

TEST_CASE("the same lengths read the same in every form") {
  for (const std::string text : {
           "300\n2048\n300\n",
           "2048\r\n300\r\n\r\n300",
           "300\r2048\r300\r",
           "# tokens of each document\n300  # short\n2k\n  300\n",
           "length\n300\n2048\nlength\n300\n",
           "Document length [tokens]\n300\n\"2,048\"\n300\n",
           "300.0\n2048.0\n300.0\n",
           "3.000000000000000000e+02\n2.048000000000000000e+03\n3.000000000000000000e+02\n",
           "[300, 2048, 300]",
           "[\n  300,\n  2048,\n  \"300\"\n]\n",
           "{\"lengths\": [300, 2048, 300]}",
           "lengths = [np.int64(300), np.int64(2048), np.int64(300)]\n",
           "array([ 300, 2048,  300], dtype=int32)",
           "[ 300 2048  300]",
           "300,2048,300\n",
           ",length\n0,300\n1,2048\n2,300\n",
           "Token lengths, by document\n\nid;length\na;300\nb;2048\nc;300\nTotal;2648\n",
           ",0\n0,300\n1,2048\n2,300\n",
           "0,300\n1,2048\n2,300\n",
           "a.txt\t300\nb.txt\t2048\nc.txt\t300\n",
           "id,text,n_tokens,n_chars\n7,\"a, \"\"b\"\"\nc\",300,900\n8,d;e,2048,9000\n9,f,300,1000\n",
           "sep=;\r\nDoc;Token Count\r\n1;300,0\r\n2;2.048\r\n3;300\r\n",
           "0     300\n1    2048\n2     300\nName: length, dtype: int64\n",
           "   300 a.txt\n  2048 b.txt\n   300 c.txt\n  2648 total\n",
           "length,task\n300,sum\n2048,total\n300,qa\n",
           "length,size\n300,900\n2048,9000\n300,1000\n",
           "| length | count |\n|---:|-|\n| 300 | 2 |\n| 2048 | 1 |\n",
           " length | count\n--------+-------\n    300 |     2\n   2048 |     1\n",
           "length,count\n300,2\n2048,1\n5,0\n",
           ",count\n300,2\n2048,1\n",
           "length,num_examples\n300,2\n2048,1\n",
           "n_tokens,COUNT(*)\n300,2\n2048,1\n",
           "# count length\n1 2048\n2 300\n",
           "length\n300     2\n2048    1\nName: count, dtype: int64\n",
           "min_tokens,max_tokens,count\n2048,2048,1\n300,300,1\n300,300,1\n",
       }) {
    INFO(text);
    CHECK(lengths_read(text) == "300x2 2048x1");
  }
}

TEST_CASE("a histogram's bounds are inclusive, and an edge that two bins share goes to the lower") {
  for (const std::string text : {
           "# a remark\nmin_tokens,max_tokens,count\n1,10,3\n11,50,7\n",
           "bin_start;bin_end;documents\n0;10;3\n10;50;7\n",
           "length,count\n\"(10, 50]\",7\n\"(0, 10]\",3\n",
           "range,frequency\n1-10,3\n11-50,7\n",
       }) {
    INFO(text);
    CHECK(lengths_read(text) == "1-10x3 11-50x7");
  }
}

TEST_CASE("a bad file of lengths gets the line and the cause") {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "f:1: the file holds no lengths"},
           {"# nothing yet\nlength\n", "the file holds no lengths"},
           {"[]", "the file holds no lengths"},
           {"5\n0\n", R"(f:2: the length "0" is zero)"},
           {"0\n5\n", "header=False"},
           {"-5\n7\n", R"(f:1: the length "-5" is negative)"},
           {"length\n# remark\nabc\n7\n", R"(f:3: the length "abc" is not a number)"},
           {"nan\n7\n", R"(f:1: the length "nan" is not a number)"},
           {"5\n12.5\n", R"(f:2: the length "12.5" is not a whole number)"},
           {"5\n2.000\n", R"(f:2: "2.000" could be 2 or 2000)"},
           {"5\n1e10\n", "f:2: the length \"1e10\" is over 1,073,741,824"},
           {"id,length\n1,5\n2,\n", "f:3: the length is missing"},
           {"id,length\n1,5\n2,1,234\n", "f:3: the row has 3 cells, but the header has 2"},
           {"# two\nprompt_tokens,output_tokens\n5,7\n",
            R"(f:2: "prompt_tokens" and "output_tokens" could each hold the lengths; choose one with data.column)"},
           {"300,2\n2048,1\n", "f:1: column 1 and column 2 could each hold the lengths"},
           {",length,size\n0,300,2\n1,2048,1\n", R"(f:1: each length comes once, so "size" could count its documents)"},
           {"length,id,text\n300,2,2\n2048,1,1\n", R"(so "id" could count)"},
           {"Counter({300: 2, 2048: 1})", "f:1: this dictionary has no list of lengths"},
           {"5\n-\n", R"(f:2: the length "-" is not a number)"},
           {"name,kind\na,b\n", "f:1: no column seems to hold lengths"},
           {"length,proportion\n300,0.5\n", R"(f:2: the count "0.5" is not a whole number)"},
           {"min,max,count\n1,10,1\n5,20,1\n", "f:3: the bin from 5 to 20 overlaps that of line 2"},
           {"min,max,count\n9,3,1\n", "f:2: the bin from 9 to 3 holds no length"},
           {"[5,\n 6, ..., 7]", "f:2: the length \"...\" is not a number; this is a shortened printout"},
           {"[5, 6,\n7", "f:1: the list never closes"},
           {"[5, 6]\n[7]\n", "f:2: there is a second list"},
       }) {
    INFO(text);
    CHECK(lengths_read(text) == Mentions{message});
  }
}

TEST_CASE("data.column chooses a column by its name or its number") {
  const std::string text = "Prompt Tokens,output_tokens\n5,7\n";
  CHECK(lengths_read(text, "prompt_tokens") == "5x1");
  CHECK(lengths_read("length,size\n5,2\n7,1\n", "length") == "5x1 7x1");
  CHECK(lengths_read(text, "2") == "7x1");
  CHECK(lengths_read(text, "total") == Mentions{R"(but the table has "Prompt Tokens" and "output_tokens")"});
}

TEST_CASE("the shares of long documents and the mean piece match hand arithmetic") {
  // 6 documents of 2 tokens, and one each of 9, 10, 11 and 12: 54 tokens.
  const LengthDistribution lengths({{9, 12, 4}, {2, 2, 6}});
  CHECK(lengths.documents() == 10);
  CHECK(lengths.tokens() == 54);
  CHECK(longer_than(lengths, 10).documents == about(0.2));
  CHECK(longer_than(lengths, 10).tokens == about(23.0 / 54));
  CHECK(longer_than(lengths, 12).tokens == 0);
  // In pieces of 5, the long ones make 2 + 2 + 3 + 3.
  CHECK(mean_piece(lengths, 5) == about(54.0 / 16));
  CHECK(mean_piece(lengths, 1) == about(1));
}

TEST_CASE("a scenario's file of lengths is found beside it, and a large one is parsed again only when it changes") {
  const ScratchFolder folder;
  const std::string job = folder.write("job.toml", R"(
    model.preset = "llama-3.1-8b"
    workload = { kind = "attention", seq_len = "8k" }
    cluster.preset = "dgx-h100"
    data.lengths = "lengths.txt")");
  const auto saved = [&](int times) {
    std::string text = "\xEF\xBB\xBF";
    for (int line = 0; line < times; ++line) text += "1000\n";
    CHECK_FALSE(folder.write("lengths.txt", text).empty());
    return load_scenario(job, {}, LayoutIs::fixed).data.lengths;
  };
  const auto first = saved(20'000);
  CHECK(bins_as_text(*first) == "1000x20000");
  CHECK(load_scenario(job, {}, LayoutIs::fixed).data.lengths == first);
  CHECK(bins_as_text(*saved(20'001)) == "1000x20001");
}

TEST_CASE("a list of lengths takes units, and pairs of a length and its count") {
  CHECK(bins_as_text(*scenario_with({R"(data.lengths=[300, "2k", [300, 4]])"}).data.lengths) == "300x5 2048x1");
  // The Python package sends a long list as pairs, and they are no tables, of which a file may have only 10,000.
  std::string pairs = "data.lengths=[";
  for (int pair = 0; pair < 11'000; ++pair) pairs += "[7, 2],";
  CHECK(bins_as_text(*scenario_with({pairs + "]"}).data.lengths) == "7x22000");
  CHECK(refusal_of({"data.lengths=[5, 0]"}) == Mentions{"data.lengths: item 2: "});
  CHECK(refusal_of({"data.lengths=[[1, 2, 3]]"}) == Mentions{"item 1: expected a length, or [length, count]"});
  CHECK(refusal_of({"data.lengths=[]"}) == Mentions{"expected a file's path, or a list"});
  CHECK(refusal_of({"data.lengths=[5]", "data.column=length"}) == Mentions{"a list has no columns"});
}

TEST_CASE("the published histograms read whole") {
  const auto path = shared_path("data/lengths/magi-training.csv");
  if (!path) return;
  // Its first line gives the count.
  CHECK(read_lengths(*path, "")->documents() == 13'463'214);
}

}  // namespace
}  // namespace seqplan::test
