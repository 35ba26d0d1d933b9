// The pictures of nuclei in a run's report. Each nucleus is outlined in the colour of its class.
#pragma once

#include "task/illustrator.h"

namespace lockstep::nuclei {

Illustrator make_illustrator();

}  // namespace lockstep::nuclei
