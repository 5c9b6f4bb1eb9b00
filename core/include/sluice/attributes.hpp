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

/// The named metadata of a file or of one array: strings, numbers and vectors of numbers.
///
/// `ArrayFile::attributes()` and `StoredArray::attributes()` return this type. It is a plain value
/// in memory, so changing it does not change a file.
class Attributes {
  template <class Number>
  using Wide = std::conditional_t<
      std::is_floating_point_v<Number>, double,
      std::conditional_t<std::is_unsigned_v<Number>, std::uint64_t, std::int64_t>>;

 public:
  /// The value of one attribute. Numbers are widened to 64 bits.
  using Value =
      std::variant<std::int64_t, std::uint64_t, double, std::string, std::vector<std::int64_t>,
                   std::vector<std::uint64_t>, std::vector<double>>;

  /// Converts a string, a number or a `std::vector` of numbers to a `Value`.
  /// @tparam Given The type of the argument.
  /// @param given The value to convert.
  /// @return The value, with each number widened to `std::int64_t`, `std::uint64_t` or `double`.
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

  /// Sets an attribute, and replaces any attribute of the same name.
  /// @tparam Given A string, a number or a `std::vector` of numbers.
  /// @param name The name of the attribute.
  /// @param value Its value.
  template <class Given>
  void set(const std::string& name, const Given& value) {
    values_[name] = value_of(value);
  }

  /// Returns the value of an attribute, converted to a given type.
  ///
  /// A string that spells a number can be read as that number, because safetensors stores only
  /// strings. A single number can be read as a vector of length 1. Any attribute can be read as a
  /// string.
  /// @tparam Wanted `std::string`, an arithmetic type, or a `std::vector` of an arithmetic type.
  /// @param name The name of the attribute.
  /// @throws sluice::Error `invalid_argument` if there is no such attribute, or `Wanted` cannot
  ///   hold the value. An integer type must hold it exactly, and a floating-point type may round
  ///   it.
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

  /// Returns whether there is an attribute called `name`.
  /// @param name The name of the attribute.
  [[nodiscard]] bool contains(const std::string& name) const { return values_.contains(name); }
  /// Returns all attributes by name. The reference is valid while this object lives.
  [[nodiscard]] const std::map<std::string, Value>& all() const { return values_; }

 private:
  [[nodiscard]] const Value& find(const std::string& name) const;
  /// `long double` holds every 64-bit integer and every double exactly.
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
