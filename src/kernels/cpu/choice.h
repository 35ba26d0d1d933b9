// Chooses which compiled copy of the CPU kernels this process runs: AVX-512, AVX2, portable code or none.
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

/// The instruction sets that this processor has, with the widest first. Like LibTorch, it heeds the environment
/// variable ATEN_CPU_CAPABILITY.
std::span<const InstructionSet> instruction_sets();

/// Selects the kernels of `set`. Null turns them off, so that LibTorch's operators run instead. The widest set is the
/// default.
void use_instruction_set(const InstructionSet* set);

/// The set in use, or null if the kernels are off.
const InstructionSet* instruction_set();

inline bool enabled() { return instruction_set() != nullptr; }
inline const KernelTable& table() { return instruction_set()->kernels(); }

/// Names the arithmetic of the kernels that this processor gets, as in "revision 1 for AVX2". A run stores it.
std::string identity();

/// The processor's hardware for bfloat16 products: none, AVX-512's bfloat16 instructions, or AMX's tiles.
enum class Bf16Hardware : uint8_t { kNone, kVectors, kTiles };
Bf16Hardware bf16_hardware();

}  // namespace lockstep::cpu
