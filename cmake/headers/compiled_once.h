// Library templates that nearly every layer uses. These declarations stop each layer from generating their code again,
// and compiled_once.cpp generates it for all. The build includes this file; no source needs to.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <regex>
#include <string>

#ifndef LOCKSTEP_EXTERN
#define LOCKSTEP_EXTERN extern
#endif

LOCKSTEP_EXTERN template class nlohmann::basic_json<nlohmann::ordered_map>;
LOCKSTEP_EXTERN template class nlohmann::detail::serializer<nlohmann::ordered_json>;
LOCKSTEP_EXTERN template class nlohmann::json_pointer<std::string>;
LOCKSTEP_EXTERN template class nlohmann::detail::parser<nlohmann::ordered_json,
                                                        nlohmann::detail::iterator_input_adapter<const char*>>;
LOCKSTEP_EXTERN template class nlohmann::detail::parser<
    nlohmann::ordered_json, nlohmann::detail::iterator_input_adapter<std::string::const_iterator>>;
LOCKSTEP_EXTERN template class std::__detail::_Compiler<std::regex_traits<char>>;
