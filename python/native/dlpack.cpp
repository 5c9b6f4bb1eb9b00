// Imports other libraries' arrays through DLPack, and exports memory that Sluice allocates.

#include <nanobind/ndarray.h>

#include "base/fail.hpp"
#include "binding.hpp"
#include "codecs/value_types.hpp"
#include "memory/device.hpp"
#include "memory/pinned_pages.hpp"

namespace sluice::python {
namespace {

nb::dlpack::dtype in_dlpack(const detail::TypeInfo& facts) {
  using enum nb::dlpack::dtype_code;
  // In the order of `ValueType`.
  static constexpr std::array<nb::dlpack::dtype_code, detail::all_types.size()> codes{
      Bool,
      Int,
      Int,
      Int,
      Int,
      UInt,
      UInt,
      UInt,
      UInt,
      Float,
      Bfloat,
      Float,
      Float,
      Complex,
      Complex,
      Float8_E4M3FN,
      Float8_E4M3FNUZ,
      Float8_E5M2,
      Float8_E5M2FNUZ,
      Float8_E8M0FNU,
      Float4_E2M1FN};
  return {static_cast<std::uint8_t>(codes.at(static_cast<std::size_t>(facts.type))),
          static_cast<std::uint8_t>(8 * facts.element_bytes / facts.values_per_element()),
          static_cast<std::uint16_t>(facts.values_per_element())};
}

/// The array in a DLPack capsule. This object keeps the array's memory alive.
struct DlpackArray {
  explicit DlpackArray(nb::handle capsule) {
    nb::ndarray<> writable;
    is_writable = nb::try_cast(capsule, writable, false);
    if (is_writable) array = nb::ndarray<nb::ro>(writable);
    if (!is_writable && !nb::try_cast(capsule, array, false))
      detail::fail(ErrorKind::invalid_argument, "__dlpack__ has not returned a DLPack capsule");
  }

  [[nodiscard]] std::string dtype() const {
    const auto* found = std::ranges::find(detail::all_types, array.dtype(), in_dlpack);
    return found != detail::all_types.end() ? std::string(found->name)
                                            : fmt::format("DLPack's type {}", array.dtype().code);
  }
  [[nodiscard]] std::vector<std::int64_t> for_each_axis(const std::int64_t* numbers) const {
    return {numbers, numbers + array.ndim()};
  }

  nb::ndarray<nb::ro> array;
  bool is_writable;
};

/// Returns the address, the device's number, and an owner that has `__dlpack__`.
std::tuple<std::uintptr_t, int, nb::ndarray<nb::array_api>> allocate_on_gpu(
    int number, std::string_view type, const std::vector<std::size_t>& shape) {
  const detail::TypeInfo& facts = detail::type_info_of(parse_value_type(type));
  std::size_t bytes = facts.element_bytes;
  for (const std::size_t extent : shape) bytes *= extent;
  auto buffer = result_without_gil([&] {
    const detail::Device device = detail::Device::of(Stream::cuda(nullptr, number));
    number = device.index;
    const detail::DeviceScope scope(device);
    return std::make_unique<Buffer>(Space::cuda, bytes);
  });
  std::byte* const values = buffer->data();
  const nb::capsule owner(buffer.release(),
                          [](void* kept) noexcept { delete static_cast<Buffer*>(kept); });
  return {detail::address_of(values), number,
          nb::ndarray<nb::array_api>(values, shape.size(), shape.data(), owner, nullptr,
                                     in_dlpack(facts), nb::device::cuda::value, number)};
}

nb::ndarray<nb::numpy, std::uint8_t> allocate_pinned(std::string_view space, int number,
                                                     std::size_t bytes) {
  using Pages = std::shared_ptr<std::byte>;
  auto pages = std::make_unique<Pages>(result_without_gil([&] {
    const Stream stream{backend_of(parse_space(space)), nullptr, number};
    return detail::allocate_pinned_pages(detail::Device::of(stream), bytes);
  }));
  std::byte* const values = pages->get();
  const nb::capsule owner(pages.release(),
                          [](void* kept) noexcept { delete static_cast<Pages*>(kept); });
  return {values, {bytes}, owner};
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  using Own = const DlpackArray&;
  nb::class_<DlpackArray>(module, "DlpackArray")
      .def(nb::init<nb::handle>())
      .def_ro("is_writable", &DlpackArray::is_writable)
      .def_prop_ro("address", [](Own one) { return detail::address_of(one.array.data()); })
      .def_prop_ro("dtype", &DlpackArray::dtype)
      .def_prop_ro("element_bits",
                   [](Own one) { return one.array.dtype().bits * one.array.dtype().lanes; })
      .def_prop_ro("shape", [](Own one) { return one.for_each_axis(one.array.shape_ptr()); })
      .def_prop_ro("strides", [](Own one) { return one.for_each_axis(one.array.stride_ptr()); });
  module.def("allocate_on_gpu", allocate_on_gpu);
  module.def("allocate_pinned", allocate_pinned);
  module.def("space_of",
             [](std::uintptr_t address) { return to_string(space_of(pointer_at(address))); });
}

}  // namespace sluice::python
