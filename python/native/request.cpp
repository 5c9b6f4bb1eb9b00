#include "base/fail.hpp"
#include "binding.hpp"
#include "memory/device.hpp"

namespace sluice::python {
namespace {

/// A request can follow only one stream, so this waits for all streams but the last, and returns
/// the last.
Stream join_streams(const Streams& streams) {
  Stream last;
  for (const auto& [space, handle, device] : streams) {
    detail::wait_for(last);
    last = {backend_of(parse_space(space)), pointer_at(handle), device};
  }
  return last;
}

PageCache parse_page_cache(std::string_view name) {
  if (name == "auto" || name == "automatic") return PageCache::automatic;
  if (name == "use") return PageCache::use;
  if (name == "bypass") return PageCache::bypass;
  detail::fail(ErrorKind::invalid_argument,
               "unknown page_cache '{}'; choose from auto, use, bypass", name);
}

nb::dict routes_of(const Receipt& receipt) {
  nb::dict routes;
  for (const Route route : all_routes) {
    if (receipt.bytes(route) > 0) routes[nb::cast(to_string(route))] = receipt.bytes(route);
  }
  return routes;
}

}  // namespace

OwningRequest::OwningRequest(const Streams& streams, nb::object owners,
                             const std::function<Request(Stream)>& start)
    : owners_(std::move(owners)) {
  without_gil([&] { request_ = start(join_streams(streams)); });
}

OwningRequest::~OwningRequest() {
  if (!request_.test()) without_gil([this] { request_ = {}; });
}

bool OwningRequest::test_for(double seconds) const {
  const auto timeout = std::chrono::nanoseconds(static_cast<std::int64_t>(seconds * 1e9));
  return request_.test() || result_without_gil([&] { return request_.test_for(timeout); });
}

Receipt OwningRequest::outcome() {
  const nb::object owners = std::exchange(owners_, {});
  return request_.wait();
}

void OwningRequest::cancel() const {
  without_gil([this] { request_.cancel(); });
}

void bind_requests(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def("__init__", [](Options* options, std::string_view path, unsigned threads, unsigned depth,
                          std::size_t piece, std::string_view page_cache) {
        new (options)
            Options{parse_path(path), threads, depth, piece, parse_page_cache(page_cache)};
      });
  nb::class_<Receipt>(module, "Receipt")
      .def_prop_ro("routes", routes_of)
      .def_prop_ro("bounced_bytes", &Receipt::bounced_bytes)
      .def_prop_ro("uncached_bytes", &Receipt::uncached_bytes);
  nb::class_<OwningRequest>(module, "Request")
      .def("test_for", &OwningRequest::test_for)
      .def("outcome", &OwningRequest::outcome)
      .def("cancel", &OwningRequest::cancel);
}

}  // namespace sluice::python
