#include "sim/Simulator.h"

#include "sim/machine/Grid.h"

namespace despina::sim {

Program::Program(std::string_view ptx) : module(std::make_shared<Module>(ptx)) {}

void Program::run(const Launch &launch) const { Grid(*module, launch).run(); }

} // namespace despina::sim
