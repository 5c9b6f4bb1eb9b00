#pragma once

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include <sluice/ranks.hpp>

namespace sluice::nfs_test {

/// Every rank contributes some bytes, and receives the bytes of all ranks.
using AllGather = std::function<std::vector<std::string>(const std::string&)>;

/// Implements each collective with `all_gather`. Ranks that call different collectives throw.
inline detail::Ranks ranks_over(unsigned rank, unsigned size, std::string host,
                                const AllGather& all_gather) {
  using detail::Words;
  const auto exchange = [all_gather](char kind, const Words& own) {
    std::vector<Words> all;
    for (const std::string& bytes : all_gather(
             kind + std::string(reinterpret_cast<const char*>(own.data()), own.size() * 8))) {
      if (bytes.front() != kind) throw std::logic_error("the ranks are in different collectives");
      bytes.copy(reinterpret_cast<char*>(all.emplace_back(bytes.size() / 8).data()),
                 bytes.size() - 1, 1);
    }
    return all;
  };
  const auto minimum = [=](Words& words) {
    for (const Words& other : exchange('m', words)) {
      if (other.size() != words.size()) throw std::logic_error("the ranks reduce other counts");
      std::ranges::transform(words, other, words.begin(), std::ranges::min);
    }
  };
  const auto gather = [=](const Words& own) {
    const std::vector<Words> all = exchange('g', own);
    return rank == 0 ? all : std::vector<Words>();
  };
  const auto scatter = [=](const std::vector<Words>& all) {
    Words joined;
    for (const Words& words : all) {
      joined.push_back(words.size());
      joined.insert(joined.end(), words.begin(), words.end());
    }
    joined = exchange('s', joined).front();
    const std::uint64_t* own = joined.data();
    for (unsigned earlier = 0; earlier < rank; ++earlier) own += 1 + *own;
    return Words(own + 1, own + 1 + *own);
  };
  return {rank, size, std::move(host), minimum, gather, scatter, [=](Words& words, unsigned root) {
            words = exchange('b', words)[root];
          }};
}

}  // namespace sluice::nfs_test
