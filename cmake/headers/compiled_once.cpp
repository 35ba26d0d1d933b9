// Generates the code of the templates that compiled_once.h lists, and that of fmt.
#define LOCKSTEP_EXTERN
#include "compiled_once.h"

// LibTorch ships fmt's headers but not its library.
#include <fmt/format-inl.h>

template std::locale fmt::locale_ref::get<std::locale>() const;
template fmt::detail::thousands_sep_result<char> fmt::detail::thousands_sep_impl<char>(fmt::locale_ref);
template char fmt::detail::decimal_point_impl<char>(fmt::locale_ref);
