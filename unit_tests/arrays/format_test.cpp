// Files that are unusual, damaged or written by other programs, and input that a writer rejects.

#include <fcntl.h>

#include <locale>
#include <nlohmann/json.hpp>
#include <thread>

#include "arrays/mock_view.hpp"
#include "base/descriptor.hpp"
#include "base/fail.hpp"
#include "formats/json.hpp"
#include "support/rng.hpp"

namespace sluice::test {
namespace {

Bytes with_length(std::size_t width, const Bytes& text) {
  const std::uint64_t length = text.size();
  return Bytes(reinterpret_cast<const char*>(&length), width) + text;
}

Bytes npy_file(const Bytes& header, const Bytes& values, char version = 1) {
  return Bytes("\x93NUMPY") + version + '\0' + with_length(version == 1 ? 2 : 4, header) + values;
}

Bytes tensor_entry(const Bytes& name, const Bytes& shape, const Bytes& offsets) {
  return fmt::format(R"("{}":{{"dtype":"U8","shape":[{}],"data_offsets":[{}]}})", name, shape,
                     offsets);
}

Bytes tensors_file(const Bytes& entries, const Bytes& values) {
  return with_length(8, "{" + entries + "}") + values;
}

class Formats : public testing::Test {
 protected:
  [[nodiscard]] ArrayFile open(const Bytes& bytes) const { return ArrayFile(scratch_.file(bytes)); }

  void expect_refused(const Bytes& bytes, const std::string& words,
                      ErrorKind kind = ErrorKind::wrong_bytes) const {
    EXPECT_TRUE(fails_with(kind, words, [&] { (void)open(bytes); }));
  }

  [[nodiscard]] Bytes saved_as(const std::string& name) const {
    SpanWriter writer(scratch_.path(name), {});
    writer.add("u", small_.span());
    if (!name.ends_with(".npy")) writer.set("note", "some text");
    writer.commit();
    return contents_of(scratch_.path(name));
  }

  Scratch scratch_;
  const MockView small_{Space::host, ValueType::int16, {3, 4}, MockView::by_rows(2)};
};

TEST_F(Formats, NpyHeadersMayBeSpelledInAnyWayThatPythonReads) {
  const Bytes usual = "{'descr': '|u1', 'fortran_order': False, 'shape': (2, 3), }";
  for (const Bytes& file :
       {npy_file(usual + "\n", "abcdef"), npy_file(usual + Bytes(100'000, ' ') + "\n", "abcdef", 2),
        npy_file(usual, "abcdef" + npy_file(usual, "second"), 3),
        npy_file(R"({"shape":(2L,3L),u'descr':"u1",'fortran_order':True})", "adbecf")})
    EXPECT_EQ(values_of(open(file)["data"]), "abcdef");
  EXPECT_EQ(values_of(open(npy_file("{'descr':'>c8','fortran_order':False,'shape':()}", "dcbahgfe"))
                          .only_array()),
            "abcdefgh");
}

TEST_F(Formats, NpyObjectsAndRecordsAreRefusedByName) {
  const auto of_type = [](const Bytes& descr) {
    return npy_file("{'descr': " + descr + ", 'fortran_order': False, 'shape': (1,)}", "12345678");
  };
  expect_refused(of_type("'|O'"), "Python objects", ErrorKind::invalid_argument);
  expect_refused(of_type("[('x', '<f4')]"), "records", ErrorKind::invalid_argument);
  expect_refused(of_type("'<U2'"), "strings", ErrorKind::invalid_argument);
  expect_refused(of_type("__import__('os')"), "should have a string");
  expect_refused(of_type("'<c16'"), "is cut off");
  expect_refused(
      npy_file("{'descr':'|u1','fortran_order':False,'shape':(4294967296,4294967296)}", ""),
      "impossible shape");
  expect_refused(of_type("'<f4'"), "its header describes");
  expect_refused(npy_file("{}", "", 4), "version 4", ErrorKind::invalid_argument);
}

TEST_F(Formats, ALocaleThatGroupsDigitsChangesNoFile) {
  struct Grouping : std::numpunct<char> {
    std::string do_grouping() const override { return "\3"; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale(), new Grouping));
  const MockView view(Space::host, ValueType::int8, {12345}, {0});
  for (const char* name : {"u.npy", "u.safetensors"}) {
    save_one(scratch_.path(name), view);
    EXPECT_EQ(ArrayFile(scratch_.path(name))["u"].shape(), Counts{12345});
  }
  std::locale::global(before);
}

TEST_F(Formats, AnAxisMayBeLongerThanAnyInt) {
  constexpr std::uint64_t length = (std::uint64_t{1} << 32) + 9;
  const std::string name = scratch_.file(
      npy_file(fmt::format("{{'descr':'|u1','fortran_order':True,'shape':({},2)}}", length), ""));
  const std::uint64_t start = std::filesystem::file_size(name);
  std::filesystem::resize_file(name, start + 2 * length - 2);
  const detail::Descriptor file = detail::Descriptor::open(name, O_WRONLY);
  ASSERT_EQ(pwrite(file.get(), "ac", 2, static_cast<off_t>(start + length - 2)), 2);
  ASSERT_EQ(pwrite(file.get(), "bd", 2, static_cast<off_t>(start + 2 * length - 2)), 2);
  EXPECT_EQ(values_of(ArrayFile(name).only_array().at({length - 2, 0})), "abcd");
}

TEST_F(Formats, SafetensorsMayBeUnalignedAndHaveALongHeader) {
  const ArrayFile file = open(tensors_file(
      tensor_entry("a", "3", "0,3") + R"(,"b":{"shape":[],"dtype":"I32","data_offsets":[3,7]},)" +
          R"("six":{"dtype":"F6_E2M3","shape":[4],"data_offsets":[7,10]})" + Bytes(3'000'001, ' '),
      "abcdefghij"));
  EXPECT_EQ(values_of(file["a"]) + values_of(file["b"]), "abcdefg");
  EXPECT_TRUE(
      fails_with(ErrorKind::invalid_argument, "'F6_E2M3'", [&] { values_of(file["six"]); }));
}

TEST_F(Formats, SafetensorsWithWrongOffsetsAreRefusedAtTheOpening) {
  const Bytes a = tensor_entry("a", "3", "0,3") + ",";
  expect_refused(tensors_file(a + tensor_entry("b", "2", "2,4"), "abcd"), "'a' and 'b' overlap");
  expect_refused(tensors_file(a + tensor_entry("b", "2", "3,5"), "abcd"), "is cut off");
  expect_refused(tensors_file(a + tensor_entry("b", "2", "3,4"), "abcd"), "(2,) takes 2");
  expect_refused(tensors_file(a + tensor_entry("b", "1", "4,3"), "abcd"), "ascending offsets");
  expect_refused(tensors_file(a + tensor_entry("b", "-1", "3,4"), "abcd"), "a wrong 'shape'");
  expect_refused(tensors_file(a + tensor_entry("a", "1", "3,4"), "abcd"), "two arrays called 'a'");
  expect_refused(tensors_file(R"("__metadata__":)" + Bytes(1'000'000, '['), ""), "16 deep");
  expect_refused(Bytes("\xff\xff\xff\x7f\0\0\0\0{}", 10), "above the limit of 100000000");
}

TEST_F(Formats, AModelsIndexDecides) {
  const auto shard = [&](const char* name, const Bytes& more, const Bytes& values) {
    (void)scratch_.file(tensors_file(tensor_entry("both", "1", "0,1") + "," + more, values), name);
  };
  shard("model-1-of-2.safetensors",
        tensor_entry("a", "1", "1,2") + R"(,"__metadata__":{"tied":"a"})", "1a");
  const auto open_model = [&] { return ArrayFile(scratch_.directory()); };
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no safetensors model or index", open_model));
  const auto index_with = [&](const Bytes& second) {
    return scratch_.file(
        "\xef\xbb\xbf\r\n"
        R"({"metadata": {"total_size": 3, "loss": NaN}, "weight_map": {)"
        R"("a": "model-1-of-2.safetensors", "both": ")" +
            second + "\"}}\r\n",
        "model.safetensors.index.json");
  };
  const std::string index = index_with("model-2-of-2.safetensors");
  EXPECT_TRUE(fails_with(ErrorKind::io, "model-2-of-2.safetensors, which", open_model));
  (void)scratch_.file("version https://git-lfs.github.com/spec/v1\n", "model-2-of-2.safetensors");
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "2.safetensors is a Git LFS pointer", open_model));
  shard("model-2-of-2.safetensors", tensor_entry("unlisted", "1", "1,2"), "2u");
  shard("stray.safetensors", tensor_entry("a", "1", "1,2"), "3s");
  for (const ArrayFile& model : {open_model(), ArrayFile(index)}) {
    EXPECT_EQ(model.arrays().size(), 2);
    EXPECT_EQ(values_of(model["a"]) + values_of(model["both"]), "a2");
    EXPECT_FALSE(model.contains("tied"));
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "ties that name to 'a'",
                           [&] { (void)model["tied"]; }));
  }
  index_with("../elsewhere.safetensors");
  EXPECT_TRUE(fails_with(ErrorKind::wrong_bytes, "outside its folder", open_model));
}

TEST_F(Formats, AFileOfAnotherKindSaysWhichItIs) {
  expect_refused("", "is empty");
  expect_refused("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer");
  expect_refused("PK\x03\x04 and so on", "ZIP archive");
  expect_refused("x,y\n1,2\n3,4\n", "not an HDF5, .npy, .npz or safetensors file");
  expect_refused(R"({"hidden_size": 8})", "not a model's index");
}

TEST_F(Formats, AFileThatIsCutOffSaysSo) {
  SLUICE_SKIP_WITHOUT_HDF5();
  for (const char* name : {"u.npy", "u.safetensors", "u.h5"}) {
    const Bytes whole = saved_as(name);
    for (const std::size_t size : {4UL, 9UL, 30UL, whole.size() / 2, whole.size() - 1})
      expect_refused(whole.substr(0, size), "is cut off");
  }
}

TEST_F(Formats, AFolderGivesWhatTransformersWouldLoad) {
  const auto put = [&](const std::string& name, const Bytes& value) {
    (void)scratch_.file(tensors_file(tensor_entry("a", "1", "0,1"), value), name);
  };
  const auto loaded = [&] { return values_of(ArrayFile(scratch_.directory())["a"]); };
  const Bytes index = R"({"weight_map": {"a": "x-1-of-1.safetensors"}})";
  put("x-1-of-1.safetensors", "s");
  (void)scratch_.file(index, "x.safetensors.index.json");
  EXPECT_EQ(loaded(), "s");
  put("x.safetensors", "x");
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "may be the model", loaded));
  (void)scratch_.file(index, "model.safetensors.index.json");
  (void)scratch_.file(R"({"limit": Infinity})", "config.json");
  EXPECT_EQ(loaded(), "s");
  put("model.safetensors", "m");
  EXPECT_EQ(loaded(), "m");
  (void)scratch_.file(R"({"limit": [-Infinity, NaN], "transformers_weights": "x.safetensors"})",
                      "config.json");
  EXPECT_EQ(loaded(), "x");
}

TEST_F(Formats, AFileThatIsRewrittenAfterItsOpeningIsNotMisread) {
  const StoredArray array = open(saved_as("u.npy")).only_array();
  (void)scratch_.file(
      npy_file("{'descr':'|u1','fortran_order':False,'shape':(900,)}", Bytes(900, 1)));
  EXPECT_TRUE(fails_with(ErrorKind::replaced, "open it again", [&] { values_of(array); }));
}

TEST_F(Formats, AMissingAttributeNamesTheOthers) {
  Attributes attributes;
  const auto ask = [&] { (void)attributes.get<double>("Time"); };
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "'Time'; the attributes are: none", ask));
  attributes.set("time", 0.5);
  attributes.set("seed", 1);
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "are: 'seed', 'time'", ask));
}

TEST_F(Formats, AttributesComeBackExactly) {
  SLUICE_SKIP_WITHOUT_HDF5();
  for (const char* name : {"a.h5", "a.safetensors"}) {
    SpanWriter writer(scratch_.path(name), {});
    writer.set("time", 0.1);
    writer.set("seed", ~std::uint64_t{0});
    writer.set("shift", -300);
    writer.set("huge", 1e300);
    writer.set("zero", -0.0);
    writer.set("\"größe\"", "a\n\"b\"\\");
    writer.commit();
    const ArrayFile file(scratch_.path(name));
    EXPECT_EQ(file.attributes().all().size(), 6);
    EXPECT_TRUE(std::signbit(file.get<double>("zero")));
    EXPECT_EQ(file.get<float>("time"), 0.1F);
    EXPECT_THROW((void)file.get<float>("huge"), Error);
    EXPECT_EQ(file.get<double>("time"), 0.1);
    EXPECT_EQ(file.get<std::uint64_t>("seed"), ~std::uint64_t{0});
    EXPECT_EQ(file.get<int>("shift"), -300);
    EXPECT_EQ(file.get<std::string>("\"größe\""), "a\n\"b\"\\");
    for (const char* other : {"time", "seed", "shift", "\"größe\""}) {
      EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "cannot hold",
                             [&] { (void)file.get<unsigned>(other); }));
    }
  }
}

TEST_F(Formats, AWriterRefusesWhatItsFormatCannotHoldAndKeepsTheOldFile) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const auto refuses = [&](const char* file, const char* words,
                           const std::vector<std::string>& names, ValueType type) {
    const std::string name = scratch_.file("old", file);
    const MockView view(Space::host, type, {2}, {0});
    EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, words, [&] {
      SpanWriter writer(name, {});
      for (const std::string& one : names)
        writer.add_named({.name = one, .memory = view.span(), .may_repeat = true});
      writer.commit();
    }));
    EXPECT_EQ(contents_of(name), "old");
  };
  refuses("u.bin", "names no format", {"u"}, ValueType::int8);
  refuses("u.npy", "holds one array", {"u", "v"}, ValueType::int8);
  refuses("u.npy", "bfloat16, a type that .npy lacks", {"u"}, ValueType::bfloat16);
  refuses("u.safetensors", "complex128", {"u"}, ValueType::complex128);
  refuses("u.safetensors", "not UTF-8", {"\xff"}, ValueType::int8);
  refuses("u.safetensors", "cannot name", {"__metadata__"}, ValueType::int8);
  refuses("u.h5", "has an array 'u' already", {"u", "u"}, ValueType::int8);
  refuses("u.h5", "both 'u' and 'u/v'", {"u", "u/v"}, ValueType::int8);
  refuses("u.h5", "both 'u/v/w' and 'u/v'", {"u/v/w", "u/v.", "u/v"}, ValueType::int8);
  for (const char* name : {"", "a//b", ".sluice/x"})
    refuses("u.h5", "cannot name", {name}, ValueType::int8);
  std::string deep;
  while (deep.size() <= max_name_bytes) deep += "a/";
  refuses("u.h5", "above the limit of 4000", {deep + "u"}, ValueType::int8);
  SpanWriter writer(scratch_.path("u.safetensors"), {});
  writer.set("sluice.checksums", "mine");
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "use another", [&] { writer.commit(); }));
  EXPECT_EQ(entries_in(scratch_.directory()), 4);
}

TEST_F(Formats, AWriterThatIsForgottenIsReported) {
  const auto printed_after = [&](bool discards) {
    return printed_by([&] {
      SpanWriter writer(scratch_.path("u.npy"), {});
      writer.add("u", small_.span());
      if (discards) writer.discard();
    });
  };
  EXPECT_NE(printed_after(false).find("only commit()"), std::string::npos);
  EXPECT_EQ(printed_after(true), "");
  EXPECT_EQ(entries_in(scratch_.directory()), 0);
}

TEST_F(Formats, TwoWritersOfOneNameLeaveOneWholeFile) {
  SLUICE_SKIP_WITHOUT_HDF5();
  const auto write_often = [&](char value) {
    const MockView view(Space::host, ValueType::uint8, {100'000}, {0});
    view.fill(Bytes(view.bytes(), value));
    for (int round = 0; round < 8; ++round) save_one(scratch_.path("u.h5"), view);
  };
  {
    const std::jthread other(write_often, 'a');
    write_often('b');
  }
  const Bytes found = values_of(ArrayFile(scratch_.path("u.h5"))["u"]);
  EXPECT_TRUE(same_bytes(found, Bytes(100'000, found.front())));
  EXPECT_EQ(entries_in(scratch_.directory()), 1);
}

class FormatFuzz : public Formats {};

TEST_F(FormatFuzz, MangledHeadersAreRefusedOrReadWithinTheirFile) {
  (void)saved_as("u.safetensors");
  const std::array<Bytes, 3> seeds{saved_as("u.npy"), contents_of(scratch_.path("u.safetensors")),
                                   R"({"metadata":{"a":[1]},"weight_map":{"u":"u.safetensors"}})"};
  const std::array<Bytes, 14> tokens{"{",    "}",           "[", "]", "(",  ",",
                                     "\"",   "'",           "-", "0", "F4", "18446744073709551615",
                                     "True", Bytes(1, '\0')};
  Rng rng;
  std::uint64_t opened = 0;
  for (std::uint64_t round = 0; round < soak_operations() / 4; ++round) {
    Bytes bytes = rng.among(seeds);
    for (std::uint64_t edits = 1 + rng.below(2); edits > 0; --edits) {
      const Bytes token = rng.one_in(3) ? std::to_string(rng.awkward()) : rng.among(tokens);
      bytes.replace(rng.below(bytes.size()), rng.one_in(4) ? rng.below(4) : token.size(), token);
    }
    try {
      for (const StoredArray& array : open(bytes).arrays()) {
        if (std::ranges::count(array.shape(), 0) > 0) continue;
        EXPECT_LE(values_of(array).size(), std::max(bytes.size(), small_.bytes()));
        ++opened;
      }
    } catch (const Error& error) {
      EXPECT_NE(error.kind(), ErrorKind::out_of_range) << error.what();
      EXPECT_NE(error.kind(), ErrorKind::out_of_memory) << error.what();
    }
  }
  EXPECT_GT(opened, 0);
}

TEST_F(FormatFuzz, JsonIsTakenAndRefusedAsTheLibraryDoes) {
  (void)saved_as("u.npy");
  const detail::OpenFile file(scratch_.path("u.npy"));
  const Bytes seed =
      R"({"a\u00e9\"":[0,-1,2.5e3,true,null,[]], "é":{"k":"v\n\\","n":18446744073709551615}} )";
  const std::array<Bytes, 20> tokens{"{",  "}",  "[",    "]",    ",",       ":",           "\"",
                                     "\\", "0",  "-",    "e",    ".",       " ",           "",
                                     "7",  "\t", "\xff", "null", "\\ud800", Bytes(1, '\0')};
  Rng rng;
  std::uint64_t taken = 0;
  for (std::uint64_t round = 0; round < soak_operations(); ++round) {
    Bytes text = seed;
    for (std::uint64_t edits = rng.below(3); edits > 0; --edits)
      text.replace(rng.below(text.size()), rng.below(2), rng.among(tokens));
    const auto expected = nlohmann::json::parse(text, nullptr, false);
    const auto compare = [&](detail::JsonPath path, const detail::JsonValue& value) {
      if (path.size() != 2 || !expected.is_object()) return;
      const auto& holder = expected.at(std::string(path[0]));
      if (!holder.is_object()) return;
      const auto& right = holder.at(std::string(path[1]));
      const auto* found = std::get_if<std::string_view>(&value);
      EXPECT_EQ(found != nullptr ? *found : "none", right.is_string() ? right.get<Bytes>() : "none")
          << text;
      EXPECT_EQ(right.is_number_unsigned(), std::holds_alternative<std::uint64_t>(value)) << text;
    };
    try {
      detail::visit_json(file, text, compare);
      EXPECT_FALSE(expected.is_discarded()) << text;
      ++taken;
    } catch (const Error&) {
      EXPECT_TRUE(expected.is_discarded()) << text;
    }
  }
  EXPECT_GT(taken, 0);
}

}  // namespace
}  // namespace sluice::test
