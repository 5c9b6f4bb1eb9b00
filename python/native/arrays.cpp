#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <sluice/saving.hpp>

#include "binding.hpp"
#include "formats/description.hpp"
#include "schedule/background_writes.hpp"
#include "schedule/job.hpp"

namespace sluice::python {
namespace {

using Counts = std::vector<std::uint64_t>;
/// An address, the name of a type, the shape and the strides in cells, and the name of a space.
/// Without strides it is row-major.
using Layout = std::tuple<std::uintptr_t, std::string, Counts, std::optional<Counts>, std::string>;
using AttributeValue = std::variant<std::int64_t, std::uint64_t, double, Text>;

detail::TypedSpan span_of(std::uintptr_t address, ValueType type, const Counts& extents,
                          const std::optional<Counts>& strides, Space space) {
  detail::require_at_most("the rank of an array", extents.size(), detail::max_rank);
  detail::Shape shape{detail::facts_of(type).cell_bytes, static_cast<unsigned>(extents.size())};
  std::uint64_t count = 1;
  for (std::size_t axis = extents.size(); axis-- > 0; count *= extents[axis]) {
    shape.extents[axis] = extents[axis];
    shape.strides[axis] = strides ? strides->at(axis) : count;
  }
  return {type, {pointer_at(address), count * shape.value_size, space}, shape};
}

detail::TypedSpan span_of(const Layout& layout) {
  const auto& [address, type_name, extents, strides, space] = layout;
  if (const auto type = detail::type_called(type_name, &detail::TypeFacts::name))
    return span_of(address, *type, extents, strides, parse_space(space));
  detail::fail(ErrorKind::invalid_argument, "Sluice stores only arrays of numbers, and not {}",
               type_name);
}

std::uint64_t bytes_of(const StoredArray& stored) {
  return stored.description()->cells().count() * stored.description()->cell_bytes();
}

/// The parts of one request. They gather here, since thousands of Python's objects would set off
/// its garbage collector, which takes longer than a load.
class Batch {
 public:
  /// Each returns the bytes of all parts so far.
  std::uint64_t add(const Layout& layout, const StoredArray& stored,
                    const std::optional<Counts>& start) {
    return push({span_of(layout), start ? stored.at(*start) : stored});
  }
  std::uint64_t add_whole(const StoredArray& stored, std::uintptr_t address,
                          std::string_view space) {
    if (space != to_string(space_)) space_ = parse_space(space);
    return push({span_of(address, stored.type(), stored.shape(), std::nullopt, space_), stored});
  }

  Pending start(const Options& options, const Streams& streams, nb::object owners) const {
    return {streams, std::move(owners), [&](Stream after) {
              return start_array_reads(detail::Order::after_stream, after, parts_, options);
            }};
  }

 private:
  std::uint64_t push(detail::ArrayPart part) {
    return bytes_ += parts_.emplace_back(std::move(part)).memory.values.size();
  }

  std::vector<detail::ArrayPart> parts_;
  std::uint64_t bytes_ = 0;
  Space space_ = Space::host;
};

Pending write_arrays(const Text& name, bool is_as_safetensors,
                     const std::vector<std::pair<Text, Layout>>& arrays,
                     const std::vector<std::pair<Text, AttributeValue>>& attributes,
                     const Options& options, const Streams& streams, nb::object owners) {
  return {streams, std::move(owners), [&](Stream after) {
            using enum detail::SpanWriter::Naming;
            detail::SpanWriter writer(name.bytes, options,
                                      is_as_safetensors ? as_safetensors : own);
            for (const auto& [key, layout] : arrays) writer.add({key.bytes, span_of(layout)});
            for (const auto& attribute : attributes) {
              std::visit(
                  [&]<class Value>(const Value& value) {
                    if constexpr (std::is_same_v<Value, Text>)
                      writer.attributes().set(attribute.first.bytes, value.bytes);
                    else
                      writer.attributes().set(attribute.first.bytes, value);
                  },
                  attribute.second);
            }
            return writer.commit_after(after);
          }};
}

/// The library would wait for them too, but Ctrl-C could not interrupt it.
void await_saves(const Text& name) {
  for (const auto& job : detail::saves_of(name.bytes)) {
    while (!job->has_ended()) {
      without_gil([&] { job->wait(std::chrono::milliseconds(50)); });
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
  }
}

nb::dict attributes_of(const ArrayFile& file) {
  nb::dict all;
  for (const auto& [name, value] : file.attributes().all()) {
    const auto* text = std::get_if<std::string>(&value);
    all[nb::cast(Text{name})] = text != nullptr ? nb::cast(Text{*text}) : nb::cast(value);
  }
  return all;
}

/// Some arrays of a file, in the order in which they are stored. Python gets each only when it
/// comes to it, and can let go of them all while their bytes still move: for thousands of small
/// tensors, either takes as long as a few hundred of them need on the link.
class Chosen {
 public:
  /// The named ones, or all.
  Chosen(const ArrayFile& file, const std::optional<std::vector<Text>>& names)
      : file_(file), names_(names.value_or(std::vector<Text>())) {
    if (!names) arrays_ = file.arrays();
    for (const Text& name : names_) arrays_.push_back(file[name.bytes]);
    std::map<const detail::OpenFile*, std::size_t> files;
    for (const StoredArray& stored : arrays_) {
      const detail::ArrayDescription& array = *stored.description();
      array.require_readable();
      order_.emplace_back(files.try_emplace(array.file.get(), files.size()).first->second,
                          array.boxes.empty() ? 0 : array.boxes[0].offset, order_.size());
    }
    if (!std::ranges::is_sorted(order_)) std::ranges::sort(order_);
  }

  [[nodiscard]] std::size_t size() const { return order_.size(); }

  /// With the name by which it was asked for.
  [[nodiscard]] std::pair<Text, StoredArray> at(std::size_t place) const {
    const std::size_t number = std::get<2>(order_.at(place));
    return {names_.empty() ? Text{arrays_[number].name()} : names_[number], arrays_[number]};
  }

  void clear() {
    order_.clear();
    arrays_.clear();
    file_.reset();
  }

 private:
  std::optional<ArrayFile> file_;
  std::vector<Text> names_;
  std::vector<StoredArray> arrays_;
  /// The number of a file, an offset in it, and the number of an array.
  std::vector<std::tuple<std::size_t, std::uint64_t, std::size_t>> order_;
};

/// Nothing unless libhdf5 has to decode it.
std::optional<Counts> chunk_of(const StoredArray& stored) {
  const auto& decoder = stored.description()->decoder;
  if (!decoder) return std::nullopt;
  return Counts(decoder->chunk.end() - std::ssize(stored.shape()), decoder->chunk.end());
}

}  // namespace

void bind_arrays(nb::module_& module) {
  using Stored = const StoredArray&;
  nb::class_<StoredArray>(module, "StoredArray")
      .def_prop_ro("name", [](Stored array) { return Text{array.name()}; })
      .def_prop_ro("shape", &StoredArray::shape)
      .def_prop_ro("dtype", [](Stored array) { return to_string(array.type()); })
      .def_prop_ro("safetensors_dtype",
                   [](Stored array) { return detail::facts_of(array.type()).in_safetensors; })
      .def_prop_ro("cell_bytes", [](Stored array) { return array.description()->cell_bytes(); })
      .def_prop_ro("is_checksummed", &StoredArray::is_checksummed)
      .def_prop_ro("is_by_columns", [](Stored array) { return array.description()->is_by_columns; })
      .def_prop_ro("bytes", bytes_of)
      .def_prop_ro("chunk", chunk_of);
  nb::class_<ArrayFile>(module, "ArrayFile")
      .def_static("open",
                  [](const Text& name, bool check, bool raw, bool outside_sources) {
                    return made_without_gil([&] {
                      return ArrayFile(name.bytes, {check, raw, outside_sources});
                    });
                  })
      .def("arrays", &ArrayFile::arrays)
      .def("attributes", attributes_of)
      .def("contains",
           [](const ArrayFile& file, const Text& name) { return file.contains(name.bytes); })
      .def("find", [](const ArrayFile& file, const Text& name) { return file[name.bytes]; });
  nb::class_<Chosen>(module, "Chosen")
      .def(nb::init<const ArrayFile&, const std::optional<std::vector<Text>>&>(), nb::arg(),
           nb::arg().none())
      .def("size", &Chosen::size)
      .def("at", &Chosen::at)
      .def("clear", &Chosen::clear);
  nb::class_<Batch>(module, "Batch")
      .def(nb::init<>())
      .def("add", &Batch::add, nb::arg(), nb::arg(), nb::arg().none())
      .def("add_whole", &Batch::add_whole)
      .def("start", &Batch::start);
  module.def("write_arrays", write_arrays);
  module.def("await_saves", await_saves);
}

}  // namespace sluice::python
