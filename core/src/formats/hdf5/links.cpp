#include "formats/hdf5/links.hpp"

#include "formats/hdf5/other_files.hpp"

namespace sluice::detail::hdf5 {
namespace {

constexpr unsigned deepest_link = 2;

using Described = std::shared_ptr<const ArrayDescription>;

/// A path as an `ArrayMap` key. The root group's key is empty.
std::string name_in_listing(const std::filesystem::path& path) {
  std::string name = ("/" / path).lexically_normal().relative_path();
  if (name.ends_with('/')) name.pop_back();
  return name;
}

Described renamed(const ArrayDescription& array, std::string name) {
  ArrayDescription same = array;
  same.name = std::move(name);
  return std::make_shared<const ArrayDescription>(std::move(same));
}

/// The array `target`, or the arrays in the group `target`, renamed to be under `link`.
std::vector<Described> arrays_under(const ArrayMap& all, const std::string& target,
                                    const std::string& link) {
  if (const Described one = all.named(target)) return {renamed(*one, link)};
  const std::string prefix = target.empty() ? "" : target + "/";
  std::vector<Described> found;
  for (auto next = all.lower_bound(prefix); next != all.end() && next->first.starts_with(prefix);
       ++next)
    found.push_back(renamed(*next->second, link + "/" + next->second->name.substr(prefix.size())));
  return found;
}

Described refused(const std::shared_ptr<const OpenFile>& file, const UnresolvedLink& link,
                  const Error& cause) {
  ArrayDescription array(file, link.path);
  const std::string why = fmt::format("is a link to {} in {}: {}", in_quotes(link.target),
                                      in_quotes(link.file), cause.what());
  cause.kind() == ErrorKind::invalid_argument || cause.system_error() == ENOENT
      ? array.leave_out(why)
      : array.refuse(why, cause.kind());
  return std::make_shared<const ArrayDescription>(std::move(array));
}

}  // namespace

void add_linked_arrays(const std::shared_ptr<const OpenFile>& file, unsigned depth,
                       std::span<const UnresolvedLink> links, const DescribeLinked& describe,
                       ArrayMap& arrays) {
  std::map<std::string, Contents> opened;
  const auto follow = [&](const UnresolvedLink& link) -> std::vector<Described> {
    if (depth == deepest_link)
      fail(ErrorKind::invalid_argument, "links are followed only {} files deep", deepest_link);
    Contents& other = opened[link.file];
    if (!other) {
      other = describe(std::make_shared<const OpenFile>(
                           locate_other_file(*file, link.file, link_prefix), file->options()),
                       depth + 1);
    }
    const std::string target = name_in_listing(link.target);
    if (const Described one = target.empty() ? nullptr : other->find(target))
      return {renamed(*one, link.path)};
    std::vector<Described> group = arrays_under(other->arrays(), target, link.path);
    if (group.empty()) fail(ErrorKind::invalid_argument, "that file has no array there");
    return group;
  };
  ArrayMap linked;
  for (const UnresolvedLink& link : links) {
    if (link.file.empty()) continue;
    std::vector<Described> found;
    try {
      found = follow(link);
    } catch (const Error& error) {
      found = {refused(file, link, error)};
    }
    for (const Described& array : found) linked.add(array);
  }
  for (const auto& entry : linked) arrays.add(entry.second);
  // A soft link that dangles in this file may resolve through one of the external links.
  for (const UnresolvedLink& link : links) {
    if (!link.file.empty()) continue;
    const auto target = std::filesystem::path(link.path).parent_path() / link.target;
    for (const Described& array : arrays_under(linked, name_in_listing(target), link.path))
      arrays.add(array);
  }
}

}  // namespace sluice::detail::hdf5
