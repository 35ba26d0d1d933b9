// Tells from the names of two classes which is the negative one, whose samples show nothing or are the controls.
#pragma once

#include <string>

namespace lockstep {

/// True for "normal" beside "tumour", "noncovid" beside "covid" and "HER2-" beside "HER2+". If the names do not tell,
/// it is false both ways.
bool is_negative_beside(const std::string& name, const std::string& other);

}  // namespace lockstep
