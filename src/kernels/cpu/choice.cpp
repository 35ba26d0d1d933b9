#include "kernels/cpu/choice.h"

#include <ATen/Version.h>

#include <array>
#include <atomic>

namespace lockstep::cpu {
namespace {

std::atomic<const InstructionSet*>& chosen() {
  static std::atomic set = instruction_sets().data();
  return set;
}

}  // namespace

std::span<const InstructionSet> instruction_sets() {
  static constexpr std::array<InstructionSet, 3> kSets{
      {{"AVX-512", avx512::kernel_table}, {"AVX2", avx2::kernel_table}, {"portable", portable::kernel_table}}};

  const std::string capability = at::get_cpu_capability();
  if (capability == "AVX512") return kSets;
  if (capability == "AVX2") return std::span(kSets).subspan(1);
  return std::span(kSets).subspan(2);
}

void use_instruction_set(const InstructionSet* set) { chosen() = set; }

const InstructionSet* instruction_set() { return chosen(); }

std::string identity() {
  constexpr int kRevision = 1;  // Raise this with any change to the bits that a kernel gives.
  return "revision " + std::to_string(kRevision) + " for " + std::string(instruction_sets()[0].name);
}

Bf16Hardware bf16_hardware() {
  if (__builtin_cpu_supports("amx-bf16")) return Bf16Hardware::kTiles;
  return __builtin_cpu_supports("avx512bf16") ? Bf16Hardware::kVectors : Bf16Hardware::kNone;
}

}  // namespace lockstep::cpu
