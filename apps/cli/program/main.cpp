#include "command_line.h"

int main(int argc, char** argv) { return regraft::cli::main(argc, argv); }
