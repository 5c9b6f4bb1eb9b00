#include <nlohmann/json.hpp>

#include "doctor/print/report.hpp"

namespace sluice::bench::doctor {
namespace {

using Json = nlohmann::ordered_json;

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json link_object(const std::optional<Link>& link) {
  return link ? Json{{"speed", link->speed}, {"width", link->width}} : Json();
}

Json node_object(const PciTree& tree, const PciNode& node) {
  Json object{{"address", node.address},
              {"role", name_of(node.role)},
              {"parent", node.parent ? Json(tree.nodes.at(*node.parent).address) : Json()},
              {"numa_node", or_null(node.numa_node)}};
  if (node.role == Role::host_bridge) return object;
  object["trained"] = link_object(node.trained);
  object["capable"] = link_object(node.capable);
  if (node.role == Role::bridge) {
    object["acs"] = name_of(node.acs);
    return object;
  }
  object["name"] = node.name;
  object["driver"] = node.driver;
  if (node.role == Role::drive) {
    object["holds_target"] = node.holds_target;
    return object;
  }
  const std::vector<Connection> connections = tree.connections_to_drives(node);
  object["bar1_bytes"] = or_null(node.largest_bar);
  object["closest_drive"] = connections.empty() ? Json() : Json(connections.front().drive->address);
  return object;
}

Json path_object(const PathTrial& trial) {
  const bool only_asked = trial.attempt.worked() && !trial.tried;
  return {{"path", to_string(trial.path)},
          {"space", to_string(trial.space)},
          {"available", trial.attempt.worked()},
          {"reason", only_asked ? "asked, not tried: the target is empty" : trial.attempt.error},
          {"tried", trial.tried},
          {"failed", trial.attempt.outcome == Outcome::broke},
          {"route", trial.route ? Json(to_string(*trial.route)) : Json()}};
}

}  // namespace

std::string json_report(const Examination& seen, const Checks& checks) {
  Json report{{"checks", Json::array()}, {"paths", Json::array()}, {"pcie", Json::array()}};
  for (const auto& [name, subject, verdict] : checks) {
    report["checks"].push_back({{"name", name},
                                {"subject", subject},
                                {"status", name_of(verdict.status)},
                                {"detail", verdict.detail},
                                {"fix", verdict.fix}});
  }
  for (const PathTrial& trial : seen.target.paths) report["paths"].push_back(path_object(trial));
  for (const PciNode& node : seen.tree.nodes)
    report["pcie"].push_back(node_object(seen.tree, node));
  constexpr bool only_ascii = true;
  return report.dump(-1, ' ', only_ascii, Json::error_handler_t::replace) + "\n";
}

}  // namespace sluice::bench::doctor
