#include "formats/smiles.h"

#include <GraphMol/ChemTransforms/ChemTransforms.h>
#include <GraphMol/MolOps.h>
#include <GraphMol/SanitException.h>
#include <GraphMol/SmilesParse/SmilesParse.h>
#include <GraphMol/SmilesParse/SmilesWrite.h>
#include <RDGeneral/versions.h>

#include <algorithm>
#include <memory>

#include "core/error.h"
#include "core/files.h"
#include "core/hash.h"
#include "core/json.h"
#include "core/text.h"
#include "core/threads.h"

namespace lockstep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Molecule, atoms, bonds, ends, scaffold, problem)

namespace {

constexpr size_t kLongestSmiles = 5000;

// A value that is not listed takes the last index, which is the one after the list.
template <class Value>
int32_t index_in(Value value, std::initializer_list<Value> listed) {
  return static_cast<int32_t>(std::ranges::find(listed, value) - listed.begin());
}

int32_t index_within(int64_t value, int64_t low, int64_t high) {
  return static_cast<int32_t>((value >= low && value <= high ? value : high + 1) - low);
}

std::array<int32_t, kAtomFeatureSizes.size()> features_of(const RDKit::Atom& atom) {
  using A = RDKit::Atom;
  return {
      index_within(atom.getAtomicNum(), 1, 118),
      index_in(atom.getChiralTag(), {A::CHI_UNSPECIFIED, A::CHI_TETRAHEDRAL_CW, A::CHI_TETRAHEDRAL_CCW, A::CHI_OTHER}),
      index_within(atom.getTotalDegree(), 0, 10),
      index_within(atom.getFormalCharge(), -5, 5),
      index_within(atom.getTotalNumHs(), 0, 8),
      index_within(atom.getNumRadicalElectrons(), 0, 4),
      index_in(atom.getHybridization(), {A::SP, A::SP2, A::SP3, A::SP3D, A::SP3D2}),
      atom.getIsAromatic() ? 1 : 0,
      atom.getOwningMol().getRingInfo()->numAtomRings(atom.getIdx()) > 0 ? 1 : 0};
}

std::array<int32_t, kBondFeatureSizes.size()> features_of(const RDKit::Bond& bond) {
  using B = RDKit::Bond;
  return {index_in(bond.getBondType(), {B::SINGLE, B::DOUBLE, B::TRIPLE, B::AROMATIC}),
          index_in(bond.getStereo(), {B::STEREONONE, B::STEREOZ, B::STEREOE, B::STEREOCIS, B::STEREOTRANS}),
          bond.getIsConjugated() ? 1 : 0};
}

std::string scaffold_of(const RDKit::ROMol& molecule) {
  const std::unique_ptr<RDKit::ROMol> core(RDKit::MurckoDecompose(molecule));
  core->clearComputedProps();
  core->updatePropertyCache();
  RDKit::MolOps::symmetrizeSSSR(*core);
  return RDKit::MolToSmiles(*core);
}

Molecule parse_smiles(const std::string& smiles) try {
  if (smiles.empty()) return {.problem = "the SMILES is empty"};
  if (smiles.size() > kLongestSmiles)
    return {.problem = fmt::format("a SMILES may have {} characters", kLongestSmiles)};
  // RDKit would take what follows a space for a name, and stop at a byte outside ASCII; either would cut the molecule.
  const std::string_view body =
      std::string_view(smiles).substr(0, std::min(smiles.find(" |"), smiles.find_last_not_of(' ') + 1));
  if (!std::ranges::all_of(body, [](char c) { return c > ' ' && c <= '~'; }))
    return {.problem = fmt::format("'{}' has a space or another character that SMILES does not use", smiles)};
  const std::unique_ptr<RDKit::ROMol> parsed(RDKit::SmilesToMol(smiles));
  if (!parsed)
    return {.problem = fmt::format("'{}' is not valid SMILES; check its brackets, ring numbers and elements", smiles)};
  Molecule molecule{.scaffold = scaffold_of(*parsed)};
  for (const RDKit::Atom* atom : parsed->atoms())
    std::ranges::copy(features_of(*atom), std::back_inserter(molecule.atoms));
  for (const RDKit::Bond* bond : parsed->bonds()) {
    std::ranges::copy(features_of(*bond), std::back_inserter(molecule.bonds));
    for (const unsigned end : {bond->getBeginAtomIdx(), bond->getEndAtomIdx()})
      molecule.ends.push_back(static_cast<int32_t>(end));
  }
  return molecule;
} catch (const std::exception& error) {
  return {.problem = fmt::format("'{}' is not a valid molecule: {}", smiles, split_words(error.what(), "\n").at(0))};
}

std::vector<Molecule> parse_all(const std::vector<std::string>& smiles, int64_t threads) {
  std::vector<Molecule> molecules(smiles.size());
  parallel_each(std::ssize(smiles), threads, [&](int64_t i) { molecules[i] = parse_smiles(smiles[i]); });
  return molecules;
}

}  // namespace

std::vector<Molecule> read_molecules(const std::vector<std::string>& smiles, int64_t threads) {
  constexpr size_t kWorthCaching = 256;
  if (smiles.size() < kWorthCaching) return parse_all(smiles, threads);
  uint64_t key = hash_bytes(rdkit_version());
  for (const std::string& text : smiles) key = hash_bytes(text, key);
  const fs::path entry = cached("molecules-1-" + to_hex(key), [&](const fs::path& path) {
    std::string bytes;
    // The other ranks are waiting for this, so their cores are free.
    for (const Molecule& molecule : parse_all(smiles, usable_cores())) nlohmann::json::to_msgpack(molecule, bytes);
    write_file(path, bytes);
  });
  std::istringstream stream(read_file(entry));
  std::vector<Molecule> molecules(smiles.size());
  try {
    for (Molecule& molecule : molecules) nlohmann::json::from_msgpack(stream, /*strict=*/false).get_to(molecule);
  } catch (const Json::exception&) {
    throw InputError("the cache entry {} is damaged; delete it", entry.string());
  }
  return molecules;
}

std::string rdkit_version() { return RDKit::rdkitVersion; }

}  // namespace lockstep
