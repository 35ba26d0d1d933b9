// Debian builds GDCM with its assertions on, and many of them check the file that it reads. So a damaged DICOM file
// would end the program without a word of which file it was.
#pragma once

#include <functional>

namespace lockstep {

/// Runs `read`, and returns false if an `assert` in a library fails on this thread meanwhile. The memory that `read`
/// then held is lost, so it must hold no lock.
bool passes_assertions(const std::function<void()>& read);

}  // namespace lockstep
