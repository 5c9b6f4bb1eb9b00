#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <type_traits>
#include <variant>

namespace sluice {

/// The named numbers and texts that a file has beside its arrays.
class Attributes {
 public:
  using Value = std::variant<std::int64_t, std::uint64_t, double, std::string>;

  /// A number keeps 64 bits.
  template <class Given>
  [[nodiscard]] static Value value_of(const Given& given) {
    if constexpr (std::is_same_v<Given, Value>)
      return given;
    else if constexpr (std::is_floating_point_v<Given>)
      return static_cast<double>(given);
    else if constexpr (std::is_unsigned_v<Given>)
      return static_cast<std::uint64_t>(given);
    else if constexpr (std::is_integral_v<Given>)
      return static_cast<std::int64_t>(given);
    else
      return std::string(given);
  }

  template <class Given>
  void set(const std::string& name, const Given& value) {
    values_[name] = value_of(value);
  }

  /// Throws if there is none of that name, or `Wanted` cannot hold it; only a floating-point type
  /// may round. Text that spells a number is one too, since safetensors has nothing else.
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    if constexpr (std::is_arithmetic_v<Wanted>) {
      using Limits = std::numeric_limits<Wanted>;
      const long double value = number(name);
      const bool is_in_range = value >= Limits::lowest() && value <= Limits::max();
      if (Limits::is_integer ? !is_in_range || static_cast<Wanted>(value) != value
                             : !is_in_range && std::isfinite(value))
        refuse(name);
      return static_cast<Wanted>(value);
    } else {
      return text(name);
    }
  }

  [[nodiscard]] bool contains(const std::string& name) const { return values_.contains(name); }
  [[nodiscard]] const std::map<std::string, Value>& all() const { return values_; }

 private:
  [[nodiscard]] const Value& find(const std::string& name) const;
  /// It holds every 64-bit integer and every double exactly.
  [[nodiscard]] long double number(const std::string& name) const;
  [[nodiscard]] std::string text(const std::string& name) const;
  [[noreturn]] void refuse(const std::string& name) const;

  std::map<std::string, Value> values_;
};

}  // namespace sluice
