#include "support/spaces.hpp"

#include <algorithm>

#include "memory/device.hpp"

namespace sluice::test {
namespace {

void copy(ConstSpan memory, void* to, const void* from, std::size_t size) {
  if (size == 0) return;
  const auto device = detail::Device::owning(memory);
  const detail::DeviceScope scope(device);
  detail::Runtime& runtime = *device.runtime;
  // Uses a separate stream, so that inspecting memory does not complete the work under test.
  detail::StreamHandle stream = runtime.create_stream();
  runtime.copy(to, from, size, stream);
  runtime.wait_for_stream(stream);
  runtime.destroy_stream(stream);
}

}  // namespace

void upload(Span memory, const Bytes& bytes) {
  copy(memory, memory.data(), bytes.data(), bytes.size());
}

Bytes download(ConstSpan memory) {
  Bytes bytes(memory.size(), '\0');
  copy(memory, bytes.data(), memory.data(), bytes.size());
  return bytes;
}

Buffer buffer_with(Space space, const Bytes& bytes) {
  Buffer buffer(space, bytes.size());
  upload(buffer, bytes);
  return buffer;
}

std::ostream& operator<<(std::ostream& stream, const Way& way) {
  std::string space(to_string(way.space));
  std::replace(space.begin(), space.end(), '-', '_');
  return stream << space << '_' << to_string(way.path)
                << (way.page_cache == PageCache::bypass ? "_uncached" : "")
                << (way.emulated ? "_emulated" : "");
}

std::vector<Way> spaces_of(Backend backend) {
  std::vector<Way> ways;
  for (const Space space : all_spaces) {
    if (backend_of(space) == backend) ways.push_back({space});
  }
  return ways;
}

std::vector<Way> reading_ways(Backend backend) {
  std::vector<Way> ways;
  for (const Way& way : spaces_of(backend)) {
    for (const Path path : {Path::automatic, Path::naive, Path::staged, Path::mapped}) {
      ways.push_back({way.space, path});
    }
    ways.push_back({way.space, Path::staged, PageCache::bypass});
    if (detail::is_host_memory(way.space)) ways.push_back({way.space, Path::direct});
    for (const Path path : {Path::automatic, Path::staged, Path::direct}) {
      if (path == Path::direct && !detail::is_host_memory(way.space)) continue;
      ways.push_back({way.space, path, PageCache::automatic, true});
    }
    if (backend == Backend::cuda) ways.push_back({way.space, Path::cufile});
  }
  return ways;
}

std::vector<Way> writing_ways(Backend backend) {
  std::vector<Way> ways = reading_ways(backend);
  std::erase_if(ways, [](const Way& way) { return way.path == Path::mapped; });
  return ways;
}

void WayTest::SetUp() {
  const Storage probe = open(scratch_.file("x", "probe"));
  auto reason = probe.why_unavailable(path(), space());
  if (!reason && GetParam().page_cache == PageCache::bypass) {
    reason = probe.why_unavailable(Path::direct, Space::host);
  }
  std::filesystem::remove(scratch_.path("probe"));
  if (reason) GTEST_SKIP() << *reason;
}

}  // namespace sluice::test
