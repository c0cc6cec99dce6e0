seqplan_library(sim . USES seqplan::cost seqplan::strategy PRIVATE PkgConfig::SimGrid)
