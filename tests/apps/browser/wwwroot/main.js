// The query's parameters become the runtime's environment, so one build serves every test.
import { dotnet } from "./_framework/dotnet.js";

const environment = Object.fromEntries(new URLSearchParams(location.search));
const runtime = await dotnet.withEnvironmentVariables(environment).create();
const { Game } = await runtime.getAssemblyExports("Browser");
await runtime.runMain();

// Each turn runs these methods for so many rounds each, and then rests.
globalThis.plan = { rounds: {}, restMs: 0 };
globalThis.spentMs = {};
globalThis.run = (method, rounds) => {
  const start = performance.now();
  Game.Work.Run(method, rounds);
  spentMs[method] = (spentMs[method] ?? 0) + performance.now() - start;
};

// Unlike a timer, a message starts the next turn with no delay.
const turns = new MessageChannel();
turns.port1.onmessage = () => {
  const work = Object.entries(plan.rounds);
  // The lengths vary, so that the turns cannot fall into step with the sampler.
  const scale = 0.5 + Math.random();
  for (const [method, rounds] of work)
    run(method, Math.round(rounds * scale));
  if (plan.restMs || !work.length)
    setTimeout(() => turns.port2.postMessage(0), plan.restMs || 10);
  else
    turns.port2.postMessage(0);
};
turns.port2.postMessage(0);
