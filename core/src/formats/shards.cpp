// A model in several safetensors files. Its index alone decides which file each array comes from.

#include <filesystem>

#include "formats/formats.hpp"
#include "formats/json.hpp"

namespace sluice::detail {
namespace {

namespace fs = std::filesystem;

/// The names of the arrays, by their shard.
using WeightMap = std::map<std::string, std::vector<std::string>>;

WeightMap weight_map_of(const OpenFile& index) {
  require_at_most(fmt::format("the size of {}", index.name()).c_str(), index.size(),
                  max_header_bytes);
  std::optional<WeightMap> shards;
  std::size_t count = 0;
  visit_json(index, index.read({0, index.size()}, "it"), [&](auto path, const JsonValue& value) {
    if (path.empty() || path[0] != "weight_map") return;
    if (path.size() == 1) return (void)shards.emplace();
    const auto* shard = std::get_if<std::string_view>(&value);
    if (shard == nullptr) index.fail_damaged("it names no file for {}", in_quotes(path[1]));
    require_at_most("the number of arrays", ++count, max_arrays);
    (*shards)[std::string(*shard)].emplace_back(path[1]);
  });
  if (!shards) {
    fail(ErrorKind::wrong_bytes, "{} is JSON, but not a model's index, which has a 'weight_map'",
         index.name());
  }
  return std::move(*shards);
}

/// An index from elsewhere must not lead to the user's other files.
std::string path_of_shard(const OpenFile& index, const std::string& shard) {
  const fs::path relative(shard);
  if (relative.is_absolute() || std::count(relative.begin(), relative.end(), "..") > 0 ||
      std::ranges::any_of(shard, [](unsigned char letter) { return letter < ' '; }))
    index.fail_damaged("the shard {} lies outside its folder", in_quotes(shard));
  const fs::path folder = fs::path(index.name()).parent_path();
  const fs::path path = (folder.empty() ? "." : folder) / relative;
  if (std::error_code unseen; !fs::exists(path, unseen) && !unseen) {
    fail_system(ErrorKind::io, ENOENT, "cannot open the shard {}, which {} names", path.string(),
                index.name());
  }
  return path;
}

}  // namespace

std::string model_in(const std::string& folder) {
  for (const std::string ending : {".safetensors.index.json", ".safetensors"}) {
    if (const fs::path usual = fs::path(folder) / ("model" + ending); fs::exists(usual))
      return usual;
    std::vector<std::string> found;
    for (const fs::path& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.filename();
      if (name.ends_with(ending) && !name.starts_with('.')) found.push_back(entry);
    }
    if (found.size() > 1) {
      fail(ErrorKind::invalid_argument, "{} has several {} files and no one index; name a file",
           folder, ending);
    }
    // One shard of several, whose index is missing, is not the model.
    if (!found.empty() && fs::path(found[0]).filename().string().find("-of-") == std::string::npos)
      return found[0];
  }
  fail(ErrorKind::invalid_argument,
       "{} is a folder with no safetensors model or index in it; name a file", folder);
}

FileContents describe_shards(const OpenFile& index) {
  FileContents model;
  for (const auto& [shard, names] : weight_map_of(index)) {
    const FileContents part = describe_shard(path_of_shard(index, shard));
    for (const std::string& name : names) {
      auto found = part.arrays.find(name);
      if (found == part.arrays.end() && part.aliases.contains(name))
        found = part.arrays.find(part.aliases.at(name));
      if (found == part.arrays.end())
        index.fail_damaged("it puts {} in {}, which lacks it", in_quotes(name), in_quotes(shard));
      if (model.arrays.contains(name)) index.fail_damaged("it names {} twice", in_quotes(name));
      ArrayDescription array = *found->second;
      array.name = name;
      model.add(std::move(array));
    }
    model.aliases.insert(part.aliases.begin(), part.aliases.end());
    for (const auto& [key, value] : part.attributes.all())
      model.attributes.set(key, std::get<std::string>(value));
  }
  return model;
}

}  // namespace sluice::detail
