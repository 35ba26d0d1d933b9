// SMILES to the atom and bond features of the Open Graph Benchmark, through RDKit.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace lockstep {

/// How many values each feature has. Atoms: element, chirality, degree, charge, hydrogens, radical electrons,
/// hybridisation, aromatic, in a ring. Bonds: type, stereo, conjugated.
inline constexpr std::array<int64_t, 9> kAtomFeatureSizes{119, 5, 12, 12, 10, 6, 6, 2, 2};
inline constexpr std::array<int64_t, 3> kBondFeatureSizes{5, 6, 2};

/// Atoms and bonds are in RDKit's order. Under `kConfiguration`, a chiral molecule has the order of its canonical
/// SMILES.
struct Molecule {
  std::vector<int32_t> atoms, bonds;  ///< One row of features per atom or bond.
  std::vector<int32_t> ends;          ///< Two atoms per bond.
  std::string scaffold;               ///< Bemis and Murcko's, as canonical SMILES with stereo; empty without rings.
  uint64_t identity = 0;              ///< A hash of its canonical SMILES.
  std::string problem;                ///< Why the SMILES is invalid, in which case all else is empty.
};

/// What the chirality feature says of an atom.
enum class Chirality : uint8_t {
  kConfiguration,  ///< R or S, which is the same however the molecule is written.
  kAtomOrder,      ///< OGB's: clockwise or not, in the order in which the SMILES has the atom's neighbours.
};

/// Parses each SMILES, on `threads` threads. A long list is cached under its contents and RDKit's version.
std::vector<Molecule> read_molecules(const std::vector<std::string>& smiles, Chirality chirality, int64_t threads);

/// A feature's value in words, such as "the element Se".
std::string describe_atom_feature(size_t feature, int32_t value);
std::string describe_bond_feature(size_t feature, int32_t value);

/// RDKit's releases differ in what they accept, and in the features of some metal complexes.
std::string rdkit_version();

}  // namespace lockstep
