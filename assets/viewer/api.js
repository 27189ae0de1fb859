/** Asks the server. A failure has a `message` and a `remedy` for people. */
export async function ask(route, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  const response = await fetch(`api/${route}?${new URLSearchParams(given)}`).catch(() => {
    throw Object.assign(new Error('lakewake does not answer.'), { remedy: 'Check that lakewake ui is still running.' });
  });
  const body = await response.json().catch(() => ({ message: `lakewake answered ${response.status}.` }));
  if (!response.ok) throw Object.assign(new Error(body.message), { remedy: body.remedy });
  return body;
}
