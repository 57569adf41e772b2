"""A harness that runs in the evaluator's process, and so gives the model no shell and no files."""

import json
from contextlib import AsyncExitStack, suppress
from typing import Any

import verifiers.v1 as vf
from mcp import Client
from verifiers.v1.dialects.chat import message_to_wire

from bdr_jax.llm.answers import Completion, EndpointError, Message
from bdr_jax.llm.endpoint import Endpoint
from bdr_jax.text.replies import MAX_REPLY, clipped

FALLBACK_TOOL = "act"  # It takes a call that no other tool accepts, so that the call is counted.
FILTERED_TURNS = "filtered_turns"  # In a trace's `info`, counted from 1.


class TurnData(vf.TaskData):
    forgets: bool = False
    """The model is sent the system prompt and the latest message, and no earlier turn."""


class ChatHarness(vf.Harness[vf.HarnessConfig]):
    APPENDS_SYSTEM_PROMPT = SUPPORTS_RESUME = SUPPORTS_MCP = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> vf.ProgramResult:
        request: dict[str, Any] = {"model": ctx.model, "messages": self._messages(data)}
        async with AsyncExitStack() as stack:
            # Limits and retries are the library's, which stands between us and the model.
            model = Endpoint(endpoint, secret, timeout=None, retries=0, any_size=True)
            await stack.enter_async_context(model)
            tools = _Tools()
            for url in mcp_urls.values():
                await tools.add(await stack.enter_async_context(Client(url)))
            if tools.offered:
                request["tools"] = tools.offered
            try:
                last = await _converse(model, request, tools)
            except EndpointError as error:  # Also how the library says that a rollout is over.
                return vf.ProgramResult(exit_code=1, stdout="", stderr=str(error))
        if last.finish_reason == "content_filter":  # The library keeps no record of this reason.
            trace.info.setdefault(FILTERED_TURNS, []).append(trace.num_turns)
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")

    async def resume(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
        messages: vf.Messages,
        tool_interception_url: str | None = None,
    ) -> vf.ProgramResult:
        rollout = (ctx, trace, runtime, endpoint, secret, mcp_urls)
        if isinstance(data, TurnData) and data.forgets:
            return await self.launch(*rollout, data.model_copy(update={"prompt": messages}))
        return await super().resume(*rollout, data, messages, tool_interception_url)

    def _messages(self, data: vf.TaskData) -> list[Message]:
        system, prompt = self.resolve_prompt(data)
        opening = [{"role": "system", "content": system}] if system else []
        if isinstance(prompt, str):
            return [*opening, {"role": "user", "content": prompt}]
        return [*opening, *(_sendable(message_to_wire(each)) for each in prompt or [])]


def _sendable(message: Message) -> Message:
    """An endpoint may refuse a chat that holds an empty or oversized reply. Every other reply
    stays as it was sampled, so that a trainer gets one unbroken sequence."""
    if message["role"] != "assistant" or message.get("tool_calls"):
        return message
    text = message.get("content") or ""
    usual = text.strip() and len(text) <= MAX_REPLY
    return message if usual else message | {"content": clipped(text)}


class _Tools:
    def __init__(self) -> None:
        self.offered: list[dict[str, Any]] = []
        self._servers: dict[str, Client] = {}

    async def add(self, server: Client) -> None:
        for tool in (await server.list_tools()).tools:
            self._servers[tool.name] = server
            if tool.name != FALLBACK_TOOL:
                schema = {"description": tool.description, "parameters": tool.input_schema}
                self.offered.append({"type": "function", "function": {"name": tool.name, **schema}})

    async def call(self, name: str, arguments: str) -> str:
        result = None
        with suppress(ValueError, RecursionError):
            fields = json.loads(arguments or "{}")
            if isinstance(fields, dict) and name in self._servers:
                result = await self._servers[name].call_tool(name, fields)
        if result is None or result.is_error:
            action = json.dumps({"tool": name, "arguments": arguments})
            result = await self._servers[FALLBACK_TOOL].call_tool(FALLBACK_TOOL, {"action": action})
        text = "\n".join(part.text for part in result.content if part.type == "text")
        if result.is_error:
            raise RuntimeError(f"the tool server failed: {text}")
        return text


async def _converse(model: Endpoint, request: dict[str, Any], tools: _Tools) -> Completion:
    """Until the model replies without calling a tool."""
    while True:
        completion = await model.complete(request)
        message = completion.message
        if not (tools.offered and message.get("tool_calls")):
            return completion
        request["messages"].append(message)
        for call in message["tool_calls"]:  # One at a time: each starts from the last one's state.
            function = call["function"]
            result = await tools.call(function["name"], function.get("arguments", ""))
            reply = {"role": "tool", "tool_call_id": call["id"], "content": result}
            request["messages"].append(reply)
