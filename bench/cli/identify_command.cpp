#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <sluice/identity.hpp>

#include "cli/commands.hpp"
#include "harness/size_text.hpp"

namespace sluice::bench {
namespace {

void print_json(const ControllerIdentity& identity) {
  using Json = nlohmann::ordered_json;
  Json namespaces = Json::array();
  for (const NamespaceIdentity& space : identity.namespaces) {
    namespaces.push_back({{"id", space.id},
                          {"block_size", space.block_size},
                          {"blocks", space.blocks},
                          {"metadata_bytes", space.metadata_bytes}});
    if (!space.problem.empty()) namespaces.back()["problem"] = space.problem;
  }
  const Json object{{"model", identity.model},
                    {"serial", identity.serial},
                    {"firmware", identity.firmware},
                    {"max_transfer_bytes", identity.max_transfer_bytes},
                    {"max_queue_entries", identity.max_queue_entries},
                    {"namespaces", namespaces}};
  fmt::print("{}\n", object.dump());
}

void print_text(const ControllerIdentity& identity) {
  fmt::print("model             {}\nserial            {}\nfirmware          {}\n", identity.model,
             identity.serial, identity.firmware);
  fmt::print("largest transfer  {}\nqueue entries     {}\n",
             identity.max_transfer_bytes == 0 ? "no limit" : size_text(identity.max_transfer_bytes),
             identity.max_queue_entries);
  for (const NamespaceIdentity& space : identity.namespaces) {
    if (!space.problem.empty()) {
      fmt::print("namespace {:<7} not supported: {}\n", space.id, space.problem);
      continue;
    }
    fmt::print("namespace {:<7} {} blocks of {} bytes{}\n", space.id, space.blocks,
               space.block_size,
               space.metadata_bytes == 0
                   ? ""
                   : fmt::format(", with {} of metadata (not supported)", space.metadata_bytes));
  }
}

}  // namespace

ExitCode run_identify(const std::string& target, bool json) {
  (json ? print_json : print_text)(identify(target));
  return done;
}

}  // namespace sluice::bench
