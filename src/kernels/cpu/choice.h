// Which CPU kernels this process runs.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "kernels/cpu/kernel_table.h"

namespace lockstep::cpu {

struct InstructionSet {
  std::string_view name;
  const KernelTable& (*kernels)();
};

/// Those that this processor has, the widest first. Like LibTorch, it heeds the variable ATEN_CPU_CAPABILITY.
std::span<const InstructionSet> instruction_sets();

/// Null turns the kernels off, and LibTorch's operators run in their place. The widest set is in use at the start.
void use_instruction_set(const InstructionSet* set);

/// Null if the kernels are off.
const InstructionSet* instruction_set();

inline bool enabled() { return instruction_set() != nullptr; }
inline const KernelTable& table() { return instruction_set()->kernels(); }

/// Names the arithmetic of the kernels that this processor gets, as in "revision 1 for AVX2". A run stores it.
std::string identity();

/// What the processor can multiply bfloat16 with.
enum class Bf16Hardware : uint8_t { kNone, kVectors, kTiles };
Bf16Hardware bf16_hardware();

}  // namespace lockstep::cpu
