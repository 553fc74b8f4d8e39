// The console of a server that has an admin, ana, and a reader, rob.

import {
  box,
  download,
  expectAbsent,
  expectCount,
  expectValue,
  inspect,
  open,
  page,
  press,
  see,
  step,
  verdict,
} from "./harness.js";

async function logIn(user, password) {
  await box("User").fill(user);
  await box("Password").fill(password);
  await press("Log in");
}

step(
  "a wrong password is refused",
  async () => {
    await open("/deep");
    await logIn("rob", "first-secret");
    await see("Password authentication failed");
    await inspect("login");
  },
  [401],
);

step("a reader runs checks, and is offered nothing to save", async () => {
  await logIn("rob", "second-secret");
  for (const [side, name] of Object.entries({ Source: "shop.orders", Target: "dw.orders" })) {
    await box(side).fill(name);
    await box(side).press("Enter");
  }
  await box("Filter").fill("id > 0");
  await press("Run deep diff");
  await see("By rob");
  await inspect("deep");
  await expectValue(() => download("Download CSV"), /^\ufeffkind,row_key/);
  await expectAbsent(page.getByRole("button", { name: "Save as" }), {
    beside: page.getByRole("link", { name: "Download CSV" }),
  });
});

step("a reader takes a sign-off away as a file", async () => {
  await box("Tick this page").check();
  await press("Sign off…");
  await expectAbsent(page.getByRole("button", { name: "Sign off and run again" }), {
    beside: page.getByRole("button", { name: "Download the list" }),
  });
  await press("Close");
});

step("after a logout the run is out of sight, until an admin logs in", async () => {
  await press("Log out");
  await verdict("Log in to Concord");
  await page.reload();
  await logIn("ana", "first-secret");
  await verdict("Differences found");
  await expectCount(page.getByRole("button", { name: "Save as" }), 2);
});

step("the last user's form is gone, also from the Back button", async () => {
  await page.goBack();
  await see("Choose two tables");
  await expectValue(() => box("Source").inputValue(), "");
  await expectValue(() => new URL(page.url()).search, "");
});
