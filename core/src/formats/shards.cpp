// A model that is sharded over several safetensors files. The index alone decides which file each
// array comes from.

#include <filesystem>

#include "formats/formats.hpp"
#include "formats/json.hpp"
#include "schedule/background_writes.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

/// The names of the arrays, by their shard.
using WeightMap = std::map<std::string, std::vector<std::string>>;

std::string text_of(const OpenFile& file) {
  require_at_most(fmt::format("the size of {}", file.name()).c_str(), file.size(),
                  max_header_bytes);
  return file.read({0, file.size()}, "it");
}

WeightMap weight_map_of(const OpenFile& index) {
  std::optional<WeightMap> shards;
  std::size_t count = 0;
  visit_json(
      index, text_of(index),
      [&](auto path, const JsonValue& value) {
        if (path.empty() || path[0] != "weight_map") return;
        if (path.size() == 1) return (void)shards.emplace();
        const auto* shard = std::get_if<std::string_view>(&value);
        if (shard == nullptr) index.fail_damaged("it names no file for {}", in_quotes(path[1]));
        require_at_most("the number of arrays", ++count, max_arrays);
        (*shards)[std::string(*shard)].emplace_back(path[1]);
      },
      JsonDialect::python);
  if (!shards) {
    fail(ErrorKind::wrong_bytes, "{} is JSON, but not a model's index, which has a 'weight_map'",
         index.name());
  }
  return std::move(*shards);
}

/// Resolves a shard's name. An untrusted index must not be able to name files outside its folder.
std::string path_of_shard(const OpenFile& index, const std::string& shard) {
  const fs::path relative(shard);
  if (relative.is_absolute() || std::count(relative.begin(), relative.end(), "..") > 0 ||
      std::ranges::any_of(shard, [](unsigned char letter) { return letter < ' '; }))
    index.fail_damaged("the shard {} lies outside its folder", in_quotes(shard));
  const fs::path folder = fs::path(index.name()).parent_path();
  const fs::path path = (folder.empty() ? "." : folder) / relative;
  await_saves_of(path);
  if (std::error_code ignored; !fs::exists(path, ignored) && !ignored) {
    fail_system(ErrorKind::io, ENOENT, "cannot open the shard {}, which {} names", path.string(),
                index.name());
  }
  return path;
}

/// The weights file that config.json names, if any. transformers supports this.
std::optional<std::string> configured_weights(const fs::path& folder) {
  constexpr std::string_view key = "transformers_weights";
  if (!fs::is_regular_file(folder / "config.json")) return std::nullopt;
  const OpenFile config(folder / "config.json");
  const std::string text = text_of(config);
  // Parse the file only if it has the key, so that an irrelevant config.json need not be valid
  // JSON.
  if (text.find(key) == std::string::npos) return std::nullopt;
  std::optional<std::string> named;
  visit_json(
      config, text,
      [&](JsonPath path, const JsonValue& value) {
        const auto* name = std::get_if<std::string_view>(&value);
        if (path.size() == 1 && path[0] == key && name != nullptr)
          named = path_of_shard(config, std::string(*name));
      },
      JsonDialect::python);
  return named;
}

}  // namespace

std::string model_in(const std::string& folder) {
  constexpr std::string_view index_ending = ".index.json";
  await_saves_in(folder, "");
  if (auto named = configured_weights(folder)) return std::move(*named);
  // In the order in which transformers looks for them.
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"}) {
    if (fs::exists(fs::path(folder) / usual)) return fs::path(folder) / usual;
  }
  for (const std::string ending : {".safetensors.index.json", ".safetensors"}) {
    std::vector<std::string> found;
    for (const fs::path& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.filename();
      if (name.ends_with(ending) && !name.starts_with('.')) found.push_back(entry);
    }
    if (found.size() > 1) {
      fail(ErrorKind::invalid_argument, "{} has several {} files and no one index; name a file",
           folder, ending);
    }
    // A single shard of several, whose index is missing, is not the whole model.
    if (found.empty() || fs::path(found[0]).filename().string().find("-of-") != std::string::npos)
      continue;
    const std::string unsharded = found[0].substr(0, found[0].size() - index_ending.size());
    if (ending.ends_with(index_ending) && fs::exists(unsharded)) {
      fail(ErrorKind::invalid_argument, "either of {} and {} may be the model; name one", unsharded,
           found[0]);
    }
    return found[0];
  }
  fail(ErrorKind::invalid_argument,
       "{} is a folder with no safetensors model or index in it; name a file, such as one step of "
       "a checkpoint",
       folder);
}

Contents describe_shards(const OpenFile& index) {
  ArrayMap model;
  Attributes attributes;
  for (const auto& [shard, names] : weight_map_of(index)) {
    const Contents part = describe_shard(path_of_shard(index, shard), index.options());
    for (const std::string& name : names) {
      auto found = part->find(name);
      if (!found && part->tied_to(name)) continue;
      if (!found)
        index.fail_damaged("it puts {} in {}, which lacks it", in_quotes(name), in_quotes(shard));
      if (model.contains(name)) index.fail_damaged("it names {} twice", in_quotes(name));
      model.add(std::move(found));
    }
    for (const auto& [key, value] : part->attributes().all()) attributes.set(key, value);
  }
  return contents_with(std::move(model), std::move(attributes));
}

}  // namespace sluice::detail
