"""The task that both products' SDKs are given."""

import aiohttp

CONCURRENCY = 64


async def ask_model(http: aiohttp.ClientSession, base_url: str, question: str) -> str:
    request = {"messages": [{"role": "user", "content": question}]}
    async with http.post(f"{base_url}/chat/completions", json=request) as response:
        return str((await response.json())["choices"][0]["message"]["content"])
