#include "base/fail.hpp"
#include "binding.hpp"

namespace sluice::python {
namespace {

/// An address, a size, the name of a space, and an offset.
using SegmentTuple = std::tuple<std::uintptr_t, std::size_t, std::string, std::uint64_t>;

Mode parse_mode(std::string_view name) {
  if (name == "read") return Mode::read;
  if (name == "update") return Mode::update;
  if (name == "create") return Mode::create;
  if (name == "replace") return Mode::replace;
  detail::fail(ErrorKind::invalid_argument,
               "unknown mode '{}'; choose from read, update, create, replace", name);
}

Storage open_striped(const std::vector<Text>& members, std::size_t stripe, std::string_view mode) {
  std::vector<std::string> names;
  names.reserve(members.size());
  for (const Text& member : members) names.push_back(member.bytes);
  return result_without_gil([&] { return Storage::striped(names, stripe, parse_mode(mode)); });
}

Receipt move_on_host(const Storage& storage, bool writes, std::uintptr_t address, std::size_t size,
                     std::uint64_t offset, const Options& options) {
  const Span memory(pointer_at(address), size, Space::host);
  return result_without_gil([&] {
    return writes ? write(storage, memory, offset, options)
                  : read(memory, storage, offset, options);
  });
}

OwningRequest start_transfer(const Storage& storage, bool writes,
                             const std::vector<SegmentTuple>& given, const Options& options,
                             const Streams& streams, nb::object owners) {
  return {streams, std::move(owners), [&](Stream after) {
            std::vector<Segment> segments;
            segments.reserve(given.size());
            for (const auto& [address, size, space, offset] : given)
              segments.push_back({{pointer_at(address), size, parse_space(space)}, offset});
            if (segments.size() != 1) {
              return writes ? write_segments_async(after, storage, segments, options)
                            : read_segments_async(after, segments, storage, options);
            }
            const auto& [memory, offset] = segments.front();
            return writes ? write_async(after, storage, memory, offset, options)
                          : read_async(after, memory, storage, offset, options);
          }};
}

}  // namespace

void bind_storage(nb::module_& module) {
  nb::class_<Storage>(module, "Storage")
      .def_static(
          "open",
          [](const Text& name, std::string_view mode) {
            return result_without_gil([&] { return Storage(name.bytes, parse_mode(mode)); });
          })
      .def_static("striped", open_striped)
      .def_prop_ro("name", [](const Storage& storage) { return Text{storage.name()}; })
      .def("size", &Storage::size)
      .def("sync", [](const Storage& storage) { without_gil([&] { storage.sync(); }); })
      .def("commit", [](const Storage& storage) { without_gil([&] { storage.commit(); }); })
      .def("discard", &Storage::discard)
      .def("move_on_host", move_on_host)
      .def("start", start_transfer);
}

}  // namespace sluice::python
