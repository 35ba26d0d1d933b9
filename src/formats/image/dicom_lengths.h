// GDCM trusts the lengths in a DICOM file. For a damaged one it may fill 4 GB of memory, and for a file that is cut
// short it makes up the missing pixels. So the lengths are checked first.
#pragma once

#include <string_view>

namespace lockstep {

/// Refuses a DICOM file with an element that reaches past its end. A deflated file is not looked into.
void require_sound_dicom_lengths(std::string_view bytes);

}  // namespace lockstep
