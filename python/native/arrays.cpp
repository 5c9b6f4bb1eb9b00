#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <sluice/saving.hpp>

#include "binding.hpp"
#include "formats/formats.hpp"
#include "formats/open_file.hpp"
#include "schedule/background_writes.hpp"
#include "schedule/job.hpp"

namespace sluice::python {
namespace {

using Counts = std::vector<std::uint64_t>;
/// An array in memory: its address, type name, shape, strides in elements, and memory space name.
/// An array without strides is row-major.
using Layout = std::tuple<std::uintptr_t, std::string, Counts, std::optional<Counts>, std::string>;
using AttributeValue = std::variant<std::int64_t, std::uint64_t, double, Text,
                                    std::vector<std::int64_t>, std::vector<double>>;
/// The array's name, its memory, and the number of mantissa bits to keep.
using ArrayToSave = std::tuple<Text, Layout, std::optional<unsigned>>;

ArraySpan span_of(const Layout& layout) {
  const auto& [address, type, shape, strides, space] = layout;
  return {parse_value_type(type), pointer_at(address), parse_space(space), shape,
          strides.value_or(Counts())};
}

/// Collects the parts of one read request. The list is kept in C++, since thousands of Python
/// objects would trigger the garbage collector, which takes longer than the load.
class Batch {
 public:
  /// `add` and `add_whole` return the size of the batch so far, in bytes.
  std::uint64_t add(const Layout& layout, const StoredArray& stored,
                    const std::optional<Counts>& start) {
    return push({span_of(layout), start ? stored.at(*start) : stored});
  }
  std::uint64_t add_whole(const StoredArray& stored, std::string_view type, std::uintptr_t address,
                          std::string_view space) {
    if (space != to_string(space_)) space_ = parse_space(space);
    if (type != to_string(type_)) type_ = parse_value_type(type);
    return push({{type_, pointer_at(address), space_, stored.shape()}, stored});
  }

  /// A blocking read, for a batch that follows no stream and is too small for Ctrl-C to matter.
  [[nodiscard]] Receipt read(const Options& options) const {
    return result_without_gil([&] { return read_arrays(Stream{}, parts_, options); });
  }

  OwningRequest start(const Options& options, const Streams& streams, nb::object owners) const {
    return {streams, std::move(owners),
            [&](Stream after) { return read_arrays_async(after, parts_, options); }};
  }

 private:
  std::uint64_t push(ArrayPart part) {
    return bytes_ += parts_.emplace_back(std::move(part)).destination.bytes();
  }

  std::vector<ArrayPart> parts_;
  std::uint64_t bytes_ = 0;
  Space space_ = Space::host;
  ValueType type_ = ValueType::uint8;
};

OwningRequest write_arrays(const Text& name, bool is_as_safetensors, bool compresses,
                           const std::vector<ArrayToSave>& arrays,
                           const std::vector<std::pair<Text, AttributeValue>>& attributes,
                           const Options& options, const Streams& streams, nb::object owners) {
  return {streams, std::move(owners), [&](Stream after) {
            using enum SpanWriter::Naming;
            SpanWriter writer(name.bytes, options, is_as_safetensors ? as_safetensors : own);
            // No user code runs before the commit, so several names may share their memory.
            for (const auto& [key, layout, kept_bits] : arrays) {
              const AddedArray added = writer.add_named(
                  {.name = key.bytes, .memory = span_of(layout), .may_repeat = true});
              if (compresses) added.compressed();
              if (kept_bits) added.keep_bits(*kept_bits);
            }
            for (const auto& attribute : attributes) {
              std::visit(
                  [&]<class Value>(const Value& value) {
                    if constexpr (std::is_same_v<Value, Text>)
                      writer.set(attribute.first.bytes, value.bytes);
                    else
                      writer.set(attribute.first.bytes, value);
                  },
                  attribute.second);
            }
            return writer.commit_async(after);
          }};
}

/// Waits for this process's background saves of a file. The library would wait for them too, but
/// Ctrl-C could not interrupt that wait.
void await_saves(const Text& name) {
  for (const auto& job : detail::saves_of(name.bytes)) {
    while (!job->has_ended()) {
      without_gil([&] { job->wait(std::chrono::milliseconds(50)); });
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
  }
}

/// Python applies the scale and offset of a packed netCDF variable by default.
StoredArray unpacked(const StoredArray& stored) {
  return stored.unpacked_type() ? stored.converted() : stored;
}

template <class Owner>
nb::dict attributes_of(const Owner& owner) {
  nb::dict all;
  const Attributes& attributes = owner.attributes();
  for (const auto& [name, value] : attributes.all()) {
    const auto* text = std::get_if<std::string>(&value);
    all[nb::cast(Text{name})] = text != nullptr ? nb::cast(Text{*text}) : nb::cast(value);
  }
  return all;
}

/// The file offset of the array's first box.
std::uint64_t offset_of(const detail::ArrayDescription& array) {
  return array.boxes.empty() ? 0 : array.boxes.front().offset;
}

/// The arrays that a read has selected, in the order in which they are stored. Python wraps each
/// array only when it gets there, and can release the list while the bytes are still moving. With
/// thousands of small tensors, wrapping or releasing all takes as long as copying a few hundred to
/// the GPU.
class ChosenArrays {
 public:
  /// Selects the named arrays, or all arrays without `names`. In that case, members that are not
  /// numeric arrays are left out, unless the file has nothing else.
  ChosenArrays(const ArrayFile& file, const std::optional<std::vector<Text>>& names, bool converts)
      : file_(file), names_(names.value_or(std::vector<Text>())) {
    if (!names) arrays_ = file.arrays();
    const auto is_left_out = [](const StoredArray& one) { return one.description()->is_left_out; };
    if (!names && !std::ranges::all_of(arrays_, is_left_out)) {
      for (const StoredArray& one : arrays_) {
        if (is_left_out(one)) left_out.push_back({*one.why_unreadable()});
      }
      std::erase_if(arrays_, is_left_out);
    }
    for (const Text& name : names_) arrays_.push_back(file[name.bytes]);
    std::map<const detail::OpenFile*, std::size_t> files;
    for (StoredArray& stored : arrays_) {
      if (converts || stored.unpacked_type()) stored = stored.converted();
      const detail::ArrayDescription& array = *stored.description();
      array.require_readable(true);
      order_.emplace_back(files.try_emplace(array.file.get(), files.size()).first->second,
                          offset_of(array), order_.size());
    }
    if (!std::ranges::is_sorted(order_)) std::ranges::sort(order_);
  }

  [[nodiscard]] std::size_t size() const { return order_.size(); }

  /// Returns an array and the name by which it was requested.
  [[nodiscard]] std::pair<Text, StoredArray> at(std::size_t place) const {
    const std::size_t number = std::get<2>(order_.at(place));
    return {names_.empty() ? Text{arrays_[number].name()} : names_[number], arrays_[number]};
  }

  void clear() {
    order_.clear();
    arrays_.clear();
    file_.reset();
  }

  /// For each member that was left out, a sentence that gives the reason.
  std::vector<Text> left_out;

 private:
  std::optional<ArrayFile> file_;
  std::vector<Text> names_;
  std::vector<StoredArray> arrays_;
  /// The sort keys: the index of the array's file, the offset in that file, and the index in
  /// `arrays_`.
  std::vector<std::tuple<std::size_t, std::uint64_t, std::size_t>> order_;
};

/// The extents of one chunk, which is the unit of decoding. Empty for contiguous values.
std::optional<Counts> chunk_of(const StoredArray& stored) {
  const detail::ArrayDescription& array = *stored.description();
  const auto chunk = array.is_decoded()    ? array.decoder->chunk
                     : array.boxes.empty() ? std::nullopt
                                           : array.boxes.front().chunk_extents;
  if (!chunk) return std::nullopt;
  const detail::Index extents = array.is_column_major ? detail::reversed(*chunk) : *chunk;
  return Counts(extents.end() - std::ssize(stored.shape()), extents.end());
}

/// A name, the name of a type, a shape, and the offset of the row-major values.
using PlainArray = std::tuple<Text, std::string, Counts, std::uint64_t>;

/// Opens a file whose format only the caller knows, with the arrays that the caller has located.
ArrayFile file_with(const Text& name, const std::vector<PlainArray>& listed) {
  const auto file = std::make_shared<const detail::OpenFile>(name.bytes);
  detail::ArrayMap arrays;
  for (const auto& [key, type, shape, offset] : listed) {
    const auto array = std::make_shared<detail::ArrayDescription>(file, key.bytes);
    const std::uint64_t bytes = array->set_values(parse_value_type(type), shape);
    file->require_inside({offset, bytes}, detail::in_quotes(key.bytes));
    if (!array->refusal) array->boxes.push_back(array->stored_box(array->box(), offset));
    arrays.add(array);
  }
  return {detail::contents_with(std::move(arrays)), name.bytes};
}

}  // namespace

void bind_arrays(nb::module_& module) {
  using Stored = const StoredArray&;
  nb::class_<StoredArray>(module, "StoredArray")
      .def_prop_ro("name", [](Stored array) { return Text{array.name()}; })
      .def_prop_ro("shape", &StoredArray::shape)
      .def_prop_ro(
          "dtype",
          [](Stored array) { return to_string(array.unpacked_type().value_or(array.type())); })
      .def_prop_ro("safetensors_dtype",
                   [](Stored array) { return detail::type_info_of(array.type()).in_safetensors; })
      .def_prop_ro("is_checksummed", &StoredArray::is_checksummed)
      .def_prop_ro("is_column_major",
                   [](Stored array) { return array.description()->is_column_major; })
      .def_prop_ro("bytes", &StoredArray::bytes)
      .def_prop_ro("offset", [](Stored array) { return offset_of(*array.description()); })
      .def_prop_ro("data_start", [](Stored array) { return array.description()->data_start; })
      .def("converted", &StoredArray::converted)
      .def_prop_ro("is_decoded", [](Stored array) { return array.description()->is_decoded(); })
      .def_prop_ro("chunk", chunk_of)
      .def("attributes", attributes_of<StoredArray>)
      .def("dimensions", [](Stored array) {
        std::vector<Text> names;
        for (const std::string& name : array.dimensions()) names.push_back({name});
        return names;
      });
  nb::class_<ArrayFile>(module, "ArrayFile")
      .def_static("open",
                  [](const Text& name, bool check, bool raw, bool outside_sources) {
                    return result_without_gil([&] {
                      return ArrayFile(name.bytes, {check, raw, outside_sources});
                    });
                  })
      .def_static("with_arrays",
                  [](const Text& name, const std::vector<PlainArray>& listed) {
                    return result_without_gil([&] { return file_with(name, listed); });
                  })
      .def("arrays", &ArrayFile::arrays)
      .def("attributes", attributes_of<ArrayFile>)
      .def("contains",
           [](const ArrayFile& file, const Text& name) { return file.contains(name.bytes); })
      .def("find",
           [](const ArrayFile& file, const Text& name) { return unpacked(file[name.bytes]); });
  nb::class_<ChosenArrays>(module, "ChosenArrays")
      .def(nb::init<const ArrayFile&, const std::optional<std::vector<Text>>&, bool>(), nb::arg(),
           nb::arg().none(), nb::arg())
      .def_ro("left_out", &ChosenArrays::left_out)
      .def("size", &ChosenArrays::size)
      .def("at", &ChosenArrays::at)
      .def("clear", &ChosenArrays::clear);
  nb::class_<Batch>(module, "Batch")
      .def(nb::init<>())
      .def("add", &Batch::add, nb::arg(), nb::arg(), nb::arg().none())
      .def("add_whole", &Batch::add_whole)
      .def("read", &Batch::read)
      .def("start", &Batch::start);
  module.def("element_bytes",
             [](std::string_view type) { return element_bytes(parse_value_type(type)); });
  module.def("write_arrays", write_arrays);
  module.def("add_hdf5_plugin_folder",
             [](const Text& name) { detail::add_hdf5_plugin_folder(name.bytes); });
  module.def("await_saves", await_saves);
}

}  // namespace sluice::python
