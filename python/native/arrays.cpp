#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <sluice/saving.hpp>

#include "binding.hpp"
#include "formats/description.hpp"

namespace sluice::python {
namespace {

using Counts = std::vector<std::uint64_t>;
/// An address, the name of a type, the shape and the strides in cells, and the name of a space.
/// Without strides it is row-major.
using Layout = std::tuple<std::uintptr_t, std::string, Counts, std::optional<Counts>, std::string>;
using AttributeValue = std::variant<std::int64_t, std::uint64_t, double, Text>;

detail::TypedSpan span_of(const Layout& layout) {
  const auto& [address, type_name, extents, strides, space] = layout;
  const auto type = detail::type_called(type_name, &detail::TypeFacts::name);
  if (!type) {
    detail::fail(ErrorKind::invalid_argument, "Sluice stores only arrays of numbers, and not {}",
                 type_name);
  }
  detail::require_at_most("the rank of an array", extents.size(), detail::max_rank);
  detail::Shape shape{detail::facts_of(*type).cell_bytes, static_cast<unsigned>(extents.size())};
  std::uint64_t count = 1;
  for (std::size_t axis = extents.size(); axis-- > 0; count *= extents[axis]) {
    shape.extents[axis] = extents[axis];
    shape.strides[axis] = strides ? strides->at(axis) : count;
  }
  return {*type, {pointer_at(address), count * shape.value_size, parse_space(space)}, shape};
}

Pending read_arrays(
    const std::vector<std::tuple<Layout, StoredArray, std::optional<Counts>>>& given,
    const Options& options, const Streams& streams, nb::object owners) {
  return {streams, std::move(owners), [&](Stream after) {
            std::vector<detail::ArrayPart> parts;
            parts.reserve(given.size());
            for (const auto& [layout, stored, start] : given)
              parts.push_back({span_of(layout), start ? stored.at(*start) : stored});
            return detail::start_array_reads(detail::Order::after_stream, after, parts, options);
          }};
}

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

nb::dict attributes_of(const ArrayFile& file) {
  nb::dict all;
  for (const auto& [name, value] : file.attributes().all()) {
    const auto* text = std::get_if<std::string>(&value);
    all[nb::cast(Text{name})] = text != nullptr ? nb::cast(Text{*text}) : nb::cast(value);
  }
  return all;
}

/// Sorting by it gives the order in which the arrays lie in their files.
std::pair<std::uintptr_t, std::uint64_t> place_of(const StoredArray& stored) {
  const detail::ArrayDescription& array = *stored.description();
  return {detail::address_of(array.file.get()), array.boxes.empty() ? 0 : array.boxes[0].offset};
}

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
      .def_prop_ro("place", place_of)
      .def_prop_ro("chunk", chunk_of)
      .def("unchecked", &StoredArray::unchecked);
  nb::class_<ArrayFile>(module, "ArrayFile")
      .def_static(
          "open",
          [](const Text& name) { return made_without_gil([&] { return ArrayFile(name.bytes); }); })
      .def("arrays", &ArrayFile::arrays)
      .def("attributes", attributes_of)
      .def("contains",
           [](const ArrayFile& file, const Text& name) { return file.contains(name.bytes); })
      .def("find", [](const ArrayFile& file, const Text& name) { return file[name.bytes]; });
  module.def("read_arrays", read_arrays);
  module.def("write_arrays", write_arrays);
}

}  // namespace sluice::python
