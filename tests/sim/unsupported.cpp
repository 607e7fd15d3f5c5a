// What the agent binds, but `scenario` gives it no cause to call. This file does not see the declarations.

#define SIM_UNSUPPORTED(name) \
  extern "C" int name() { return 801; }

SIM_UNSUPPORTED(cuGraphChildGraphNodeGetGraph)
SIM_UNSUPPORTED(cuGraphEventRecordNodeGetEvent)
SIM_UNSUPPORTED(cuGraphEventWaitNodeGetEvent)
SIM_UNSUPPORTED(cuGraphHostNodeGetParams)
SIM_UNSUPPORTED(cuGraphMemcpyNodeGetParams)
SIM_UNSUPPORTED(cuGraphMemsetNodeGetParams)
SIM_UNSUPPORTED(cuLaunchHostFunc)
SIM_UNSUPPORTED(cuMemcpy3DAsync_v2)
SIM_UNSUPPORTED(cuMemsetD2D8Async)
SIM_UNSUPPORTED(cuMemsetD2D16Async)
SIM_UNSUPPORTED(cuMemsetD2D32Async)
