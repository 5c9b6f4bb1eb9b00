#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

namespace sluice {

namespace detail {
template <class Type>
inline constexpr bool is_list = false;
template <class Number>
inline constexpr bool is_list<std::vector<Number>> = std::is_arithmetic_v<Number>;
}  // namespace detail

/// The named texts, numbers and vectors of numbers that a file or one of its arrays has.
class Attributes {
  template <class Number>
  using Wide = std::conditional_t<
      std::is_floating_point_v<Number>, double,
      std::conditional_t<std::is_unsigned_v<Number>, std::uint64_t, std::int64_t>>;

 public:
  using Value =
      std::variant<std::int64_t, std::uint64_t, double, std::string, std::vector<std::int64_t>,
                   std::vector<std::uint64_t>, std::vector<double>>;

  /// A number keeps 64 bits.
  template <class Given>
  [[nodiscard]] static Value value_of(const Given& given) {
    if constexpr (std::is_same_v<Given, Value>)
      return given;
    else if constexpr (std::is_arithmetic_v<Given>)
      return static_cast<Wide<Given>>(given);
    else if constexpr (detail::is_list<Given>)
      return std::vector<Wide<typename Given::value_type>>(given.begin(), given.end());
    else
      return std::string(given);
  }

  template <class Given>
  void set(const std::string& name, const Given& value) {
    values_[name] = value_of(value);
  }

  /// Throws if there is none of that name, or `Wanted` cannot hold it; only a floating-point type
  /// may round. Text that spells a number is one too, since safetensors has nothing else. One
  /// number is also a vector.
  template <class Wanted>
  [[nodiscard]] Wanted get(const std::string& name) const {
    if constexpr (std::is_arithmetic_v<Wanted>) {
      const std::vector<long double> all = numbers(name);
      if (all.size() != 1) refuse(name);
      return narrowed<Wanted>(name, all.front());
    } else if constexpr (detail::is_list<Wanted>) {
      Wanted list;
      for (const long double one : numbers(name))
        list.push_back(narrowed<typename Wanted::value_type>(name, one));
      return list;
    } else {
      return text(name);
    }
  }

  [[nodiscard]] bool contains(const std::string& name) const { return values_.contains(name); }
  [[nodiscard]] const std::map<std::string, Value>& all() const { return values_; }

 private:
  [[nodiscard]] const Value& find(const std::string& name) const;
  /// That type holds every 64-bit integer and every double exactly.
  [[nodiscard]] std::vector<long double> numbers(const std::string& name) const;

  template <class Wanted>
  [[nodiscard]] Wanted narrowed(const std::string& name, long double value) const {
    using Limits = std::numeric_limits<Wanted>;
    const bool is_in_range = value >= Limits::lowest() && value <= Limits::max();
    if (Limits::is_integer ? !is_in_range || static_cast<Wanted>(value) != value
                           : !is_in_range && std::isfinite(value))
      refuse(name);
    return static_cast<Wanted>(value);
  }

  [[nodiscard]] std::string text(const std::string& name) const;
  [[noreturn]] void refuse(const std::string& name) const;

  std::map<std::string, Value> values_;
};

}  // namespace sluice
