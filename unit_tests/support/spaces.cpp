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

std::ostream& operator<<(std::ostream& stream, const IoConfig& config) {
  std::string space(to_string(config.space));
  std::replace(space.begin(), space.end(), '-', '_');
  return stream << space << '_' << to_string(config.path)
                << (config.page_cache == PageCache::bypass ? "_uncached" : "")
                << (config.emulated ? "_emulated" : "");
}

std::vector<IoConfig> spaces_of(Backend backend) {
  std::vector<IoConfig> configs;
  for (const Space space : all_spaces) {
    if (backend_of(space) == backend) configs.push_back({space});
  }
  return configs;
}

std::vector<IoConfig> read_configs(Backend backend) {
  std::vector<IoConfig> configs;
  for (const IoConfig& config : spaces_of(backend)) {
    for (const Path path : {Path::automatic, Path::naive, Path::staged, Path::mapped}) {
      configs.push_back({config.space, path});
    }
    configs.push_back({config.space, Path::staged, PageCache::bypass});
    if (detail::is_host_memory(config.space)) configs.push_back({config.space, Path::direct});
    for (const Path path : {Path::automatic, Path::staged, Path::direct}) {
      if (path == Path::direct && !detail::is_host_memory(config.space)) continue;
      configs.push_back({config.space, path, PageCache::automatic, true});
    }
    if (backend == Backend::cuda) configs.push_back({config.space, Path::cufile});
  }
  return configs;
}

std::vector<IoConfig> write_configs(Backend backend) {
  std::vector<IoConfig> configs = read_configs(backend);
  std::erase_if(configs, [](const IoConfig& config) { return config.path == Path::mapped; });
  return configs;
}

void IoConfigTest::SetUp() {
  const Storage probe = open(scratch_.file("x", "probe"));
  auto reason = probe.why_unavailable(path(), space());
  if (!reason && GetParam().page_cache == PageCache::bypass) {
    reason = probe.why_unavailable(Path::direct, Space::host);
  }
  std::filesystem::remove(scratch_.path("probe"));
  if (reason) GTEST_SKIP() << *reason;
}

}  // namespace sluice::test
